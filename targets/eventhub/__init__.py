"""The `eventhub` target."""
