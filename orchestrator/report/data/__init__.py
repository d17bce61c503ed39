"""Plain data made from a run's events, for any page or program to show."""
