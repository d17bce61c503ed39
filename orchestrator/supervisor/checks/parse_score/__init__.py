"""Reads a score from a scorer's output or files. `read` is the way in."""
