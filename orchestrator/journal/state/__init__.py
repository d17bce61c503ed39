"""What a journal's events add up to. `run.RunState` holds all of it."""
