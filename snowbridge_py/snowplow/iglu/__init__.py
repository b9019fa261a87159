"""Iglu: finding the schemas of entities, and validating against them."""
