"""`orchestrate serve`: the reports of a runs folder as live pages, with controls."""
