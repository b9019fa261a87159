# From a tracker's request to masked Parquet, with only the schemas in this folder. Run it from the project's root.

source {
  use "collector" { url = "localhost:8080" }
}

# Trackers get their answer as soon as a request is here, long before its file is finished.
buffer { path = "spool" }

transform {
  use "enrich" { schemas_path = "examples/collector/iglu" }

  use "opensnowcat" {
    filters {
      transform {
        salt   = env.PII_SALT
        fields = { "com.acme.user.email" = { strategy = "hash" } }
      }
    }
  }
}

target {
  use "archive" {
    url              = "lake"
    format           = "parquet"
    partition        = "date={yyyy}-{MM}-{dd}"
    schemas_path     = "examples/collector/iglu"
    max_file_seconds = 2 # so that you can look at once; the default is 120
  }
}

# Bad rows hold the request unmasked.
failure_target {
  use "archive" { url = "failed" }
}
