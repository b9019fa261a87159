"""Turns a config of Bento into HCL."""
