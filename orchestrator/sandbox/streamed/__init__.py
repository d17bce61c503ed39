"""Runs commands in a sandbox that shares no folder with this machine, over one stream."""
