"""Reads and writes YAML, remembering the line on which each value stands."""
