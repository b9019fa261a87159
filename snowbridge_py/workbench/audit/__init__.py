"""What `try` and `dev` can say about the masking on a route."""
