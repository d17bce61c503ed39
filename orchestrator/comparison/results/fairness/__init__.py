"""What else could explain a lead: more steps, or luck with a noisy scorer."""
