"""Connection settings that a source and a target share."""
