"""From a request to its events, each a map of the tracker protocol's parameters."""
