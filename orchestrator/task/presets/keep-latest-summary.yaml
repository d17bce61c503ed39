# No wipe: past a length, a summary and the last three turns are kept.
strategy: continue
compact: {context: 64k, keep: 3}
