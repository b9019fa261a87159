source {
  use "collector" { url = ":8080" }
}

# This folder and that of the failures hold unmasked requests.
buffer { path = "/var/tmp/spool" }

transform {
  use "enrich" {
    schemas_path  = "/etc/iglu"
    resolver_path = "/etc/resolver.json"
  }
  use "opensnowcat" {
    filters {
      transform {
        salt = env.PII_SALT
        fields = {
          user_id        = { strategy = "pseudonymize" }
          user_ipaddress = { strategy = "anonymize_ip" }
        }
      }
    }
  }
}

target {
  use "postgresql" {
    url           = env.DATABASE_URL # The password is in PGPASSWORD.
    schemas_path  = "/etc/iglu"
    resolver_path = "/etc/resolver.json"
  }
}

failure_target {
  use "archive" { url = "/var/tmp/failed" }
}
