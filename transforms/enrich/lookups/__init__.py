"""What the enrichments that ask a service share."""
