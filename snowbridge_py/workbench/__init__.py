"""What `try`, `fields`, `test` and `replay` do, apart from their options and output."""
