"""What the AWS connectors share."""
