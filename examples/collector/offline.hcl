# From a tracker's request to masked JSON, with only the schemas in this folder. Run it from the project's root.

source {
  use "collector" { url = "localhost:8080" }
}

transform {
  use "enrich" {
    schemas_path     = "examples/collector/iglu"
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
