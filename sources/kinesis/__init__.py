"""The `kinesis` source. Replicas share shards as Snowbridge's do, so that either can take over from the other."""
