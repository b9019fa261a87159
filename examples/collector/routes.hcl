# Two destinations, for: snowbridge-py dev --schemas examples/collector/iglu --config examples/collector/routes.hcl

transform {
  use "opensnowcat" {
    filters {
      transform {
        salt   = "pepper"
        fields = { "com.acme.user.email" = { strategy = "hash" } }
      }
    }
  }
}

route "ads" {
  transform {
    use "spEnrichedFilter" {
      atomic_field  = "event"
      regex         = "^page_view$"
      filter_action = "keep"
    }
    use "jq" {
      snowplow_mode = true
      jq_command    = "{user: .contexts_com_acme_user_1[0].email, url: .page_url}"
    }
  }
  target {
    use "http" { url = "https://ads.example/events" }
  }
}

route "lake" {
  target {
    use "file" { path = "events.tsv" }
  }
}
