"""The three `spEnrichedFilter` steps."""
