"""What comes before the first step, of a new run or of a resumed one."""
