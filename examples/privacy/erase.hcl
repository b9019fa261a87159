# Keeps events with pseudonyms in place of their user ids. docs/erasure.md erases a person from what it has written.

transform {
  use "opensnowcat" {
    filters {
      transform {
        salt   = env.PII_SALT
        fields = { user_id = { strategy = "pseudonymize" } }
      }
    }
  }
}

target {
  use "file" { path = "masked.tsv" }
}

failure_target {
  use "file" { path = "failed-events.jsonl" }
}
