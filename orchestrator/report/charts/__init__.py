"""Charts: described here as data, and drawn by the scripts in browser/."""
