class UnsendableError(Exception):
    """The event breaks a rule of the vendor. The text names the field and the rule, and never the value."""
