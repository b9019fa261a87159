"""Compares two outputs event by event."""
