"""The `jq` and `jqFilter` steps."""
