"""Moves messages from the source through the chain to the targets, and acknowledges them."""
