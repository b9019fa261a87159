# Sends an ad platform a few fields, of only those people who have consented. Run it from the project's root.

transform {
  use "suppress" {
    fields = ["user_id"]
    list   = "examples/privacy/erased.csv"
    column = "user_id"
  }
}

route "ads" {
  transform {
    # "keep" also removes every event that lacks the entity.
    use "spEnrichedFilterContext" {
      context_full_name = "contexts_com_snowplowanalytics_snowplow_gdpr_1"
      custom_field_path = "basisForProcessing"
      regex             = "^consent$"
      filter_action     = "keep"
    }

    use "keep" { fields = ["event_name", "derived_tstamp", "user_id", "com.acme.product.sku"] }

    use "opensnowcat" {
      output_format = "json"
      filters {
        transform {
          salt   = env.PII_SALT
          fields = { user_id = { strategy = "hash" } }
        }
      }
    }
  }

  target {
    use "http" { url = "https://ads.example/events" }
  }
}
