"""What crosses a wipe: the note that an instance leaves, and what the next one is told."""
