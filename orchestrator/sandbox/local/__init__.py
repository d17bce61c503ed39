"""Sandboxes made of this machine's own processes: `host` and `bubblewrap`."""
