"""Reading files and streams of lines."""
