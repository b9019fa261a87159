"""What a config will do, as data: its model, its checks, its privacy analysis and its comparison with another."""
