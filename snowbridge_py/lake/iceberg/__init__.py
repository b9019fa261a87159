"""Iceberg tables. Every call blocks, so the daemon uses threads."""
