"""The `enrich` transform: from collector payloads to enriched events and bad rows."""
