class BadEventError(ValueError):
    """The data is not a usable event. The text names the column and never quotes a value, which may be personal."""
