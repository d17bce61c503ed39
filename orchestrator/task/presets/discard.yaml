# No wipe: past a length, old tool results are dropped, leaving a pointer to each.
strategy: continue
compact: {context: 100k, drop: results, keep: 3, summary: false}
