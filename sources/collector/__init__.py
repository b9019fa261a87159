"""The `collector` source."""
