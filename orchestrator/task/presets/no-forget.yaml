# Another name for continue.
strategy: continue
