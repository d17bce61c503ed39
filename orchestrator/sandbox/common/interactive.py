"""How a person's shell or command is started inside a sandbox of any kind."""

import os

# Run it below a process that is named as a channel is, or it would be taken for the agent's job.
# The trap keeps that process alive through Ctrl-C. It is one line, as a channel's first must be.
RUN_FOR_PERSON = (
    'trap : INT QUIT; shell=$(command -v bash) || shell=sh; cd "$WORKSPACE" && '
    '"$shell" ${ORCHESTRATE_COMMAND:+-c "$ORCHESTRATE_COMMAND"}'
)


def persons_variables(command: str, size: os.terminal_size | None) -> dict[str, str]:
    """They are added to the agent's. No history is left for a later instance to read."""
    on_terminal = {"TERM": os.environ.get("TERM", "xterm"), "NO_COLOR": ""} if size else {}
    return {"ORCHESTRATE_COMMAND": command, "HISTFILE": "/dev/null", **on_terminal}
