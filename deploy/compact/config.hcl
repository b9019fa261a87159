# The config of the daemon that fills the lake. `compact` needs only the variables of its `archive` targets.

source {
  use "kafka" {
    brokers         = env.KAFKA_BROKERS
    topic_name      = "enriched"
    consumer_name   = "lake"
    offsets_initial = -2
  }
}

transform {
  use "opensnowcat" {
    filters {
      transform {
        salt   = env.PII_SALT
        fields = { user_id = { strategy = "hash" } }
      }
    }
  }
}

target {
  use "archive" {
    url           = env.LAKE_URL
    region        = "eu-west-1"
    resolver_path = "resolver.json"
    iceberg {
      table   = "atomic.events"
      catalog = { type = "glue" }
    }
  }
}

# Failure records hold events unmasked.
failure_target {
  use "kafka" {
    brokers    = env.KAFKA_BROKERS
    topic_name = "failed"
  }
}

log_format = "json"
