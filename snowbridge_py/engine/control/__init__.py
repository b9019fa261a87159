"""What commands can ask of a running daemon."""
