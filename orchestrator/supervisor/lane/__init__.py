"""A lane is one workspace with its sandbox. `wiring` puts its parts together."""
