"""Runs a task: instances, hand-offs and scorings. Start reading at `loop`."""
