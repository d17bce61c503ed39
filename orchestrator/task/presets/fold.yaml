# No wipe: the agent can hand a sub-task to a sub-agent, and gets back only its summary.
strategy: continue
tools: [delegate]
