"""Faithful copies of a workspace, which cost only what changed."""
