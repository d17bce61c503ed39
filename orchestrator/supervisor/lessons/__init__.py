"""A run and the store of lessons: what it reads at its start, and proposes at its end."""
