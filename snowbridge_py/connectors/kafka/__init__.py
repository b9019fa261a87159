"""What the `kafka` source and target share."""
