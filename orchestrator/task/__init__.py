"""task.yaml, from bytes to a validated Task. `load.loader` is the way in; `schema` has the keys."""
