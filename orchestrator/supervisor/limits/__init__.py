"""How much of each limit is used, and what must end because of it."""
