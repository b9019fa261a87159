"""The HTTP client, and the server of the listeners."""
