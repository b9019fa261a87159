"""Built-in transforms, one for each `use` name."""
