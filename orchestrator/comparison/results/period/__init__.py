"""What helps to choose a reset period: the results of a sweep, and how instances age."""
