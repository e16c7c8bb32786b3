"""The journal: the writes that are under way or in doubt, where workers and restarts share them."""
