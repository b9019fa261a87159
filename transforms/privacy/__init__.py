"""Steps that decide which personal data may leave."""
