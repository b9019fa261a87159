"""Says whose a stored message is. Both the `erase` command and the daemon that it asks need this."""
