"""Models that contact no server: the one for rehearsals, and the one that has no key."""

import re
from collections.abc import Callable, Sequence

import msgspec

from orchestrator.messages import Call, Reply, Result, Text, Usage
from orchestrator.models.base import Completion, ModelLimits, ModelRequest, Progress, Rejected
from orchestrator.models.profiles import profile_of
from orchestrator.support.text import one_line

_NOTHING_LEFT = "true  # the script is over"


class NoKeyModel:
    """A model that only an agent's own login can reach. Every request of ours fails."""

    def __init__(self, name: str) -> None:
        self._name = name

    async def limits(self) -> ModelLimits:
        return profile_of(self._name).limits

    async def complete(self, request: ModelRequest, progress: Progress) -> Completion:
        progress.refused = True
        raise Rejected(f"The supervisor has no API key for {self._name}, so it cannot ask it.")

    async def close(self) -> None:
        pass


class RehearsalModel:
    """Runs one command of a script at each step. `steps_done` is read from the journal."""

    def __init__(self, commands: Sequence[str], steps_done: Callable[[], int]) -> None:
        self._commands = commands
        self._steps_done = steps_done

    async def limits(self) -> ModelLimits:
        return ModelLimits()

    async def complete(self, request: ModelRequest, progress: Progress) -> Completion:
        if request.is_step:
            step = self._steps_done()
            command = self._commands[step] if step < len(self._commands) else _NOTHING_LEFT
            reply = Reply((Call(f"step-{step}", "bash", {"command": command}),), "calls")
        else:
            reply = Reply((Text(_note(request)),), "end")
        sent = msgspec.json.encode((request.system, request.tools, request.messages))
        output = min(len(msgspec.json.encode(reply)) // 4, request.max_tokens)
        return Completion(reply, Usage(input=len(sent) // 4, output=output))

    async def close(self) -> None:
        pass


class ZeroPrices:
    """The prices of a rehearsal."""

    def cost(self, usage: Usage) -> float:
        return 0

    def max_cost(self, input_tokens: int, output_tokens: int) -> float:
        return 0


def _note(request: ModelRequest) -> str:
    commands = {
        call.id: one_line(str(call.arguments["command"]).strip().splitlines()[-1], 90)
        for message in request.messages
        if isinstance(message, Reply)
        for call in message.calls
    }
    results = [message for message in request.messages if isinstance(message, Result)]
    lines = [line for result in results for line in result.text.splitlines()]
    sections = {
        "Strategies": [f"Ran `{command}`" for command in commands.values()],
        "Failures": [
            f"`{commands[result.call]}` failed"
            for result in results
            if result.failed or "Failed attempt: " in result.text
        ],
        "Performance": [one_line(line) for line in lines if line.startswith("Score: ")],
    }
    asked = request.messages[-1].text
    titles = dict.fromkeys(re.findall(r"^## (.+)", asked, re.MULTILINE) or sections)
    return "\n\n".join(
        "\n".join(
            [f"## {title}", *(f"- (rehearsal) {x}" for x in sections.get(title) or ["None."])]
        )
        for title in titles
    )
