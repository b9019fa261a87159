"""libjq, made to behave as the gojq in Snowbridge does."""
