"""What does the work of an instance."""
