# Wipe the context and the sandbox. The next instance gets only the best files and their score.
strategy: blank
restore: best
