"""The `archive` source."""
