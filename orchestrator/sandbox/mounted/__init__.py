"""Runs commands in a sandbox that shares a folder with this machine."""
