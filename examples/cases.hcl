# PII_SALT=$(openssl rand -hex 32) snowbridge-py test --config config.hcl.example examples/cases.hcl

case "addresses are masked" {
  columns = {
    app_id         = "shop"
    user_ipaddress = "192.0.2.7"
    contexts = [{
      schema = "iglu:com.acme/user/jsonschema/1-0-0"
      data   = { address = { city = "Leeds" } }
    }]
  }
  expect {
    fields = {
      app_id                       = "shop"
      user_ipaddress               = "192.0.x.x"
      "com.acme.user.address.city" = "[REDACTED]"
    }
  }
}

case "bots are dropped" {
  columns = {
    derived_contexts = [{
      schema = "iglu:com.snowplowanalytics.snowplow/ua_parser_context/jsonschema/1-0-0"
      data   = { useragentFamily = "Googlebot" }
    }]
  }
  expect { outcome = "filtered" }
}

case "other data fails" {
  input = "not an event"
  expect {
    outcome = "failed"
    error   = "expected 131 columns"
  }
}
