"""Works out what a tool call or a shell command does."""
