"""Finds personal data wherever it is in a message: as copies of masked values, or by its form."""
