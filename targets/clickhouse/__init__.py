"""The `clickhouse` target."""
