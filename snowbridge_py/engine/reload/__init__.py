"""Putting a changed config in the place of the running one."""
