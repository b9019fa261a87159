"""How a source remembers what is done: positions, notes and leases."""
