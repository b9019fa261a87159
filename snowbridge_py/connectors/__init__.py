"""What sources and targets share."""
