"""An instance at work: its steps, its limits, and what happens between the steps."""
