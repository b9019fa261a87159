# Forwards page views from Kinesis to Pub/Sub, and sends what fails to an SQS queue.
# For LocalStack or an emulator, set AWS_ENDPOINT_URL and PUBSUB_EMULATOR_HOST.

source {
  use "kinesis" {
    stream_name   = "enriched"
    app_name      = "page-views"
    region        = env.AWS_REGION
    create_tables = true
  }
}

transform {
  use "spEnrichedFilter" {
    atomic_field  = "event_name"
    regex         = "^page_view$"
    filter_action = "keep"
  }

  use "js" {
    snowplow_mode = true
    script        = <<-END
      function main(input) {
        input.Data.app_id = "1";
        return input;
      }
    END
  }
}

target {
  use "pubsub" {
    project_id = env.GOOGLE_CLOUD_PROJECT
    topic_name = "events"
  }
}

failure_target {
  use "sqs" {
    queue_name = "failed-events"
    region     = env.AWS_REGION
  }
}

stats_receiver {
  use "statsd" {
    address = env.STATSD_ADDRESS
    tags    = "{\"pipeline\":\"page-views\"}"
  }
  buffer_sec = 30
}

sentry {
  dsn  = env.SENTRY_DSN
  tags = "{\"pipeline\":\"page-views\"}"
}
