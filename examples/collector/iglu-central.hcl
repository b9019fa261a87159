# As offline.hcl, but it also looks in Iglu Central, which has the schemas that Snowplow's trackers use.

source {
  use "collector" { url = "localhost:8080" }
}

transform {
  use "enrich" {
    schemas_path     = "examples/collector/iglu"
    resolver_path    = "examples/collector/resolver.json"
    enrichments_path = "examples/collector/enrichments"
  }

  use "opensnowcat" {
    output_format = "json"
    filters {
      transform {
        salt = env.PII_SALT
        fields = {
          user_id               = { strategy = "hash" }
          "com.acme.user.email" = { strategy = "hash" }
          user_ipaddress        = { strategy = "anonymize_ip" }
        }
      }
    }
  }
}

target {
  use "stdout" { data_only_output = true }
}

# Bad rows hold the request unmasked.
failure_target {
  use "file" { path = "failed-events.jsonl" }
}
