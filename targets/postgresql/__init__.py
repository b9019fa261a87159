"""The `postgresql` target."""
