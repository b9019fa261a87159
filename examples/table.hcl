# Writes enriched events from stdin to an Iceberg table in the folder `table`, with a catalog in `catalog.db`.

target {
  use "archive" {
    url          = "table"
    schemas_path = "examples/collector/iglu"

    # That folder has only Acme's schemas, so the sample's other entities are left out.
    skip_schemas = [
      "iglu:com.iab.snowplow/spiders_and_robots/jsonschema/*-*-*",
      "iglu:com.snowplowanalytics.snowplow/client_session/jsonschema/*-*-*",
      "iglu:com.snowplowanalytics.snowplow/link_click/jsonschema/*-*-*",
      "iglu:com.snowplowanalytics.snowplow/ua_parser_context/jsonschema/*-*-*",
      "iglu:com.snowplowanalytics.snowplow/web_page/jsonschema/*-*-*",
      "iglu:com.acme/product/jsonschema/1-0-1",
      "iglu:nl.basjes/yauaa_context/jsonschema/*-*-*",
      "iglu:org.w3/PerformanceTiming/jsonschema/*-*-*",
    ]

    iceberg {
      table   = "atomic.events"
      catalog = { type = "sql", uri = "sqlite:///catalog.db" }
    }
  }
}
