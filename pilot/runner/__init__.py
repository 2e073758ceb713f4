"""Run a registration's pairs, in order, and record all that happens."""
