"""Claude Code."""

import json
from collections.abc import Iterator, Mapping

from orchestrator.agents.external.process import Invocation
from orchestrator.agents.external.programs.base import (
    HUGE_WINDOW,
    LOG,
    MCP_START,
    PROMPT_FILE,
    SYSTEM_FILE,
    TO_LOG,
    WEEK_MS,
    LaunchRequest,
    LogEntry,
    LoggedError,
    LoggedReply,
)
from orchestrator.journal import events as e
from orchestrator.messages import Result
from orchestrator.models.base import Progress
from orchestrator.models.endpoint import cloud_of
from orchestrator.models.formats.anthropic import AnthropicMessages
from orchestrator.models.wire import Json


def invoke(launch: LaunchRequest) -> Invocation:
    model = launch.task.model
    timeout = str(round(launch.task.sandbox.command_timeout * 1000))
    switches = (
        "DISABLE_TELEMETRY DISABLE_AUTOUPDATER DISABLE_ERROR_REPORTING "
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY CLAUDE_CODE_DISABLE_CLAUDE_MDS "
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC CLAUDE_CODE_GATEWAY_HINT_HEADERS "
        "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK"
    )
    env = dict.fromkeys(switches.split(), "1") | {
        "CLAUDE_CONFIG_DIR": f"{launch.state}/claude",
        "CLAUDE_CODE_TMPDIR": f"{launch.state}/tmp",
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(launch.sizes.reply),
        "BASH_DEFAULT_TIMEOUT_MS": timeout,
        "BASH_MAX_TIMEOUT_MS": timeout,
        "ANTHROPIC_MODEL": model.name,
        "CLAUDE_CODE_SUBAGENT_MODEL": model.name,
        **{f"ANTHROPIC_DEFAULT_{line}_MODEL": model.name for line in ("OPUS", "SONNET", "HAIKU")},
    }
    if launch.task.sandbox.capabilities.isolated:  # without it, it refuses to run unasked as root
        env["IS_SANDBOX"] = "1"
    if cloud_of(model):  # which refuses a request with a beta that it does not know
        env["CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"] = "1"
    if model.effort:
        env["CLAUDE_CODE_EFFORT_LEVEL"] = model.effort
    if not launch.compacts:
        env |= {
            "DISABLE_AUTO_COMPACT": "1",
            "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE": str(HUGE_WINDOW),
        }
    elif launch.sizes.window:
        env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = str(launch.sizes.window)
    command = (
        'exec claude -p --dangerously-skip-permissions --setting-sources "" --strict-mcp-config '
        f"--disallowedTools WebSearch --append-system-prompt-file {SYSTEM_FILE} <{PROMPT_FILE}"
    )
    files = {"tmp/.keep": ""}
    if launch.task.mcp:
        servers = {
            name: {"command": server.argv[0], "args": server.argv[1:], "env": server.env}
            for name, server in launch.task.mcp.items()
        }
        files["mcp.json"] = json.dumps({"mcpServers": servers})
        env |= {"MCP_TIMEOUT": str(MCP_START * 1000), "MCP_TOOL_TIMEOUT": timeout}
        command += ' --mcp-config "$ORCHESTRATE_STATE/mcp.json"'
    if launch.direct:
        env["CLAUDE_CODE_OAUTH_TOKEN"] = launch.key
        command += f" --output-format stream-json --verbose --include-partial-messages {TO_LOG}"
    else:
        env |= {"ANTHROPIC_BASE_URL": launch.address, "ANTHROPIC_API_KEY": launch.key}
        waits = ("API", "CLAUDE_STREAM_FIRST_BYTE", "CLAUDE_STREAM_IDLE")
        env |= {f"{wait}_TIMEOUT_MS": str(WEEK_MS) for wait in waits}
    return launch.invocation(command + " --continue" * launch.resumes, env, files, LOG)


def purpose_of(headers: Mapping[str, str]) -> e.Purpose | None:
    kind = headers.get("x-claude-code-request-class")
    if "x-claude-code-agent-id" in headers or kind == "subagent":
        return "delegate"
    if kind is None:
        return None
    return "work" if kind == "main" else "summary" if "compact" in kind else "aside"


class ClaudeCodeLogParser:
    """Its stream-json output, which holds the API's own events for the main thread."""

    def __init__(self) -> None:
        self._format = AnthropicMessages()
        self._progress = Progress()
        self._reader = self._format.reader(self._progress)
        self._sides: set[str] = set()

    def take(self, file: str, line: Json) -> Iterator[LogEntry]:
        match line:
            case {"type": "assistant", "parent_tool_use_id": str(), "message": message}:
                if message["id"] not in self._sides:  # it comes again with each block
                    self._sides.add(message["id"])
                    reader = self._format.reader(progress := Progress())
                    for event in self._format.as_events(message):
                        reader.take(event)
                    yield LoggedReply(list(reader.blocks()), "end", progress.usage, is_main=False)
            case {"parent_tool_use_id": str()}:
                pass
            case {"type": "stream_event", "event": event}:
                if event["type"] == "message_start":
                    self._progress = Progress()
                    self._reader = self._format.reader(self._progress)
                self._reader.take(event)
                if event["type"] == "message_stop" and self._reader.stop:
                    blocks = list(self._reader.blocks())
                    usage = self._progress.usage
                    yield LoggedReply(
                        blocks, self._reader.stop, usage, refusal=self._reader.refusal
                    )
            case {"type": "user", "message": message}:
                yield from (m for m in self._format.read_item(message) if isinstance(m, Result))
            case {"type": "result", "is_error": True}:
                yield LoggedError(f"{line.get('api_error_status') or ''} {line.get('result')}")
