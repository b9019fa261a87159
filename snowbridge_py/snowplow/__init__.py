"""The model of an enriched Snowplow event. Pure: no input or output."""
