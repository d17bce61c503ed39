"""What each live page adds to its report."""
