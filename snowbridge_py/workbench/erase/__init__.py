"""The work of `erase`."""
