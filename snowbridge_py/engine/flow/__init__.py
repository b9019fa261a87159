"""A message's way from the source to its destinations, and its acknowledgement."""
