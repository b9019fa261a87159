"""The `jq` and `jqFilter` steps: libjq, made to behave as the gojq in Snowbridge does."""
