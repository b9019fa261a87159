# From a tracker's request to PostgreSQL, with only the schemas in this folder. Run it from the project's root.

source {
  use "collector" { url = "localhost:8080" }
}

# Trackers get their answer as soon as a request is here, even while the database is down.
buffer { path = "spool" }

transform {
  use "enrich" { schemas_path = "examples/collector/iglu" }
}

target {
  use "postgresql" {
    url          = env.DATABASE_URL
    schemas_path = "examples/collector/iglu"
  }
}

failure_target {
  use "archive" { url = "failed" }
}
