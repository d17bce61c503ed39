"""Agents that are programs of their own, and run inside the sandbox."""
