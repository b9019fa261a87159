source {
  use "collector" {
    url             = ":8080"
    trusted_proxies = 1 # the load balancer
  }
}

# A folder inside the volume, since the daemon must own it to make it private.
buffer {
  path      = "/data/spool"
  max_bytes = 16000000000
}

target {
  use "kafka" {
    brokers    = env.KAFKA_BROKERS
    topic_name = "raw"
  }
}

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
