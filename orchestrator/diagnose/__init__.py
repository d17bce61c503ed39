"""`orchestrate diagnose`: the signals of inertia over a whole run, or another tool's transcript."""
