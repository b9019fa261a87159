transform {
  use "sample" {
    percent = 50
    by      = "domain_userid"
  }
}

target {
  use "sqlite" { path = "events.db" }
}
