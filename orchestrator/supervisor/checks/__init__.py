"""Measures the work: `score`, `done` and the checklist."""
