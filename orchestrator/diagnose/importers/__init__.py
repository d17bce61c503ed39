"""Reads the transcripts of other tools as if they were journals."""
