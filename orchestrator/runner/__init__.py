"""What surrounds a supervised run: launching it, telling of its end, and cleaning up after it."""
