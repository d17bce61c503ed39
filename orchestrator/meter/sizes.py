"""How large replies and tool results may be, given the model's window."""

from dataclasses import dataclass

from orchestrator.journal.state.run import RunState
from orchestrator.journal.state.thread import BYTES_PER_TOKEN

SHORTEST_REPLY = 256  # a lower max_tokens would only buy a reply that is cut off
NOTE_REQUEST = 1500  # bytes
# The tokens that are kept back to ask for lessons at the end, and for the answer.
LESSONS_REQUEST = 14_000
LESSONS_REPLY = 4000


@dataclass(frozen=True)
class Sizes:
    """The most that a reply, a command's output and a note may take."""

    window: int | None
    reply: int  # tokens
    output: int  # bytes of one command's output
    note: int  # tokens for the note and the thinking before it

    @property
    def full_context(self) -> int | None:
        """The context from which one more step and a note might not fit the window."""
        if self.window is None:
            return None
        room = self.reply + (self.output + NOTE_REQUEST) // BYTES_PER_TOKEN + self.note
        return self.window - min(room, self.window // 2)


def sizes(state: RunState) -> Sizes:
    spec = state.task.model
    found = state.model
    window = spec.context_window or (found.context_window if found else None)
    most = found.max_output if found else None
    usual = min(32_000, window // 8) if window else 8_192
    reply = min(spec.max_tokens or usual, most or 10**9)
    return Sizes(
        window=window,
        reply=reply,
        output=min(16_000, (window or 10**9) // 4),
        note=min(2 * state.task.note.max_tokens, reply),
    )
