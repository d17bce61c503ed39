"""Small tools that know nothing of runs: files, text, units, templates, git and asyncio."""
