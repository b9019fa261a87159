# A first attempt at masking, with two mistakes for `snowbridge-py try` to find. config.hcl.example has neither.

transform {
  use "opensnowcat" {
    output_format = "json"
    filters {
      transform {
        salt = env.PII_SALT
        fields = {
          user_id               = { strategy = "hash" }
          "com.acme.user.emial" = { strategy = "hash" }
          domain_userid         = { strategy = "hash" }
        }
      }
    }
  }
}
