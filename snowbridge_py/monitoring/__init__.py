"""One snapshot of the daemon's state, the counters behind it, and the probes and reporters that show them."""
