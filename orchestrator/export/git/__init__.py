"""Exports a run's work as a git branch or a patch."""
