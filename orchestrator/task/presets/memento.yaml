# Wipe the context on a schedule. The next instance gets a short note and the same workspace.
carry: [note]
