"""Lessons across runs: their files, the store that holds them, and which of them a run reads."""
