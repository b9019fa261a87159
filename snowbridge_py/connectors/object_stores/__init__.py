"""Folders of objects, on local disk or in a bucket. Every call blocks, so callers use threads."""
