"""The process pool, its shared memory, and the chain as it runs inside a worker."""
