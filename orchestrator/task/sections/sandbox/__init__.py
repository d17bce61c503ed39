"""The keys that describe a sandbox, its workspace and its setup."""
