"""The ways to reach an engine: a Unix socket, ssh, or TCP."""
