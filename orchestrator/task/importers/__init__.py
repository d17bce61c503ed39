"""Reads tasks that were written for other tools."""
