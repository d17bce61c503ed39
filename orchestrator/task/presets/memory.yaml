# No wipe: the agent has a memory tool, and the server clears old tool results.
strategy: continue
tools: [memory]
compact: {context: 100k, drop: results, keep: 3, summary: false, server: true}
