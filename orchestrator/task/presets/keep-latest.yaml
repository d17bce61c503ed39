# No wipe: past a length, only the last three turns are kept.
strategy: continue
compact: {context: 64k, keep: 3, summary: false}
