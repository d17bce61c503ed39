"""Builds a task from its layers and checks it. `loader` is the way in."""
