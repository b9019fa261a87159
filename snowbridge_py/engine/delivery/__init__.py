"""From the queue of a route to its target: batching, writing, retries, and finding a bad message."""
