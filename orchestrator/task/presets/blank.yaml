# Wipe the context on a schedule, with no note. The next instance gets only the workspace.
carry: []
