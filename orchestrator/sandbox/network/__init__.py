"""Carries connections out of a sandbox that has no network, using only its operations."""
