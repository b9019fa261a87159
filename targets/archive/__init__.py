"""The `archive` target."""
