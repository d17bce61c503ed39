"""The journal is a run's only state. Everything else is a fold over its events."""
