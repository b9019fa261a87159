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
    # An event passes only if its GDPR entity has the basis "consent", and its browser has not sent Sec-GPC.
    use "consent" {}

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
