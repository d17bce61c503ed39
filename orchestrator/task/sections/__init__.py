"""The keys of task.yaml, one module for each group of keys."""
