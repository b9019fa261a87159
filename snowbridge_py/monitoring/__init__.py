"""One set of counters, and the logs, reporters and probes that read it."""
