"""A tool as its user declares it, and calls to it: their arguments, and which call is which."""
