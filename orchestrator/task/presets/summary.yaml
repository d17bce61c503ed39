# No wipe: past a length, the history is replaced by the agent's summary of it.
strategy: continue
compact: {context: 64k}
