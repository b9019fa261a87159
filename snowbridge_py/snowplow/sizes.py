"""How large Snowplow's records may be."""

# For the payloads of a packed record, this is only the default.
MAX_PAYLOAD_BYTES = 10_000_000
# A packed record may hold this much once it is decompressed.
MAX_BATCH_BYTES = 64 * 1024 * 1024
