"""A folder of objects, on local disk or in a bucket. Everything here blocks, and so runs in threads."""
