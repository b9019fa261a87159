# For both the Kubernetes manifests and the Compose file.

source {
  use "kafka" {
    brokers         = env.KAFKA_BROKERS
    topic_name      = "enriched"
    consumer_name   = "snowbridge"
    offsets_initial = -2
  }
}

transform {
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
  use "kafka" {
    brokers    = env.KAFKA_BROKERS
    topic_name = "masked"
  }
}

# Failure records hold events unmasked.
failure_target {
  use "kafka" {
    brokers    = env.KAFKA_BROKERS
    topic_name = "failed"
  }
}

monitoring {
  server { address = ":9090" }
}

log_format = "json"
