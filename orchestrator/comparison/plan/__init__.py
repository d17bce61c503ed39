"""Decides which runs a comparison is to make, and what they start from."""
