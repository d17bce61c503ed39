# Like memento, and the next instance also gets a table of what was tried and what it scored.
strategy: memento
carry: [note, attempts]
