"""A user's logs and traces: reading them, and fitting noise to them."""
