"""What a supervisor does before any instance works. `preparation` takes a new run through it."""
