"""Several whole pipelines under one command: a supervisor, and a process for each."""
