"""`dev`: a collector, `enrich` and a web page, with the API of Snowplow Micro."""
