"""Built-in targets, one for each `use` name."""
