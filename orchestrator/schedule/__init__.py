"""Starts tasks night after night."""
