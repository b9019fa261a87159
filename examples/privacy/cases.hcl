case "with consent, only the listed fields pass" {
  columns = {
    event_name = "page_view"
    page_url   = "https://shop.example/"
    contexts = [
      { schema = "iglu:com.snowplowanalytics.snowplow/gdpr/jsonschema/1-0-0", data = { basisForProcessing = "consent" } },
    ]
  }
  expect { data = "{\"event_name\":\"page_view\"}" }
}

case "an event without the consent entity does not pass" {
  columns = { event_name = "page_view" }
  expect { outcome = "filtered" }
}

case "an erased person does not pass, even with consent" {
  columns = {
    user_id = "cust-100417"
    contexts = [
      { schema = "iglu:com.snowplowanalytics.snowplow/gdpr/jsonschema/1-0-0", data = { basisForProcessing = "consent" } },
    ]
  }
  expect { outcome = "filtered" }
}
