"""The behaviour of other runtimes that configs rely on."""
