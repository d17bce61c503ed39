"""Comparisons: several arms run on equal terms, and what their results can and cannot show."""
