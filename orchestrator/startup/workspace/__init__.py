"""Copies the user's files into a run, without their keys and credentials."""
