"""Drops, masks and reformats enriched events, with the options of the Bento processor of that name."""
