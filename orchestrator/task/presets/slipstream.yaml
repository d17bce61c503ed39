# No wipe: a summary is written in the background, and checked against the steps taken meanwhile.
strategy: continue
compact: {context: 64k, background: true}
