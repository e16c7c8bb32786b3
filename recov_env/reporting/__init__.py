"""One HTML page, with figures and exports, from stored runs."""
