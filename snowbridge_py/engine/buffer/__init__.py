"""A durable queue on local disk."""
