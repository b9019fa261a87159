"""Built-in sources, one for each `use` name."""
