"""Rounds in which several lanes work apart, and one goes on."""
