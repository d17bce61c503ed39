"""`doctor`: checks the machine, tries a task in a tiny run, and says what a long one would meet."""
