"""Exports a run: its work as a folder, a patch or a branch, and its record as CSV or ATIF."""
