"""The Codex CLI."""

import json
from collections.abc import Iterator, Mapping

from orchestrator.agents.external.process import Invocation
from orchestrator.agents.external.programs.base import (
    HUGE_WINDOW,
    MCP_START,
    PROMPT_FILE,
    WEEK_MS,
    LaunchRequest,
    LogEntry,
    LoggedError,
    LoggedReply,
)
from orchestrator.journal import events as e
from orchestrator.messages import Result
from orchestrator.models.base import Progress
from orchestrator.models.formats.openai_responses import OpenAIResponses
from orchestrator.models.wire import Json
from orchestrator.sandbox.network.proxy import PROXY_VARIABLES


def invoke(launch: LaunchRequest) -> Invocation:
    model = launch.task.model
    settings: dict[str, object] = {
        "model": model.name,
        "model_reasoning_effort": model.effort,
        "model_context_window": launch.sizes.window if launch.compacts else HUGE_WINDOW,
        "developer_instructions": launch.system,
        "project_doc_max_bytes": 0,
        "web_search": "disabled",
        "check_for_update_on_startup": False,
        "skills.include_instructions": False,
        "analytics.enabled": False,
        "feedback.enabled": False,
        **{f"features.{name}": False for name in ("memories", "plugins", "apps")},
    }
    for name, server in launch.task.mcp.items():
        variables = launch.task.sandbox.env | server.env  # Codex passes on only a few by itself
        table = {
            "command": server.argv[0],
            "args": server.argv[1:],
            "env_vars": [*launch.task.sandbox.secrets, *PROXY_VARIABLES],  # by name, so in no file
            "startup_timeout_sec": MCP_START,
            "tool_timeout_sec": launch.task.sandbox.command_timeout,
            **{f"env.{variable}": value for variable, value in variables.items()},
        }
        settings |= {f"mcp_servers.{name}.{key}": value for key, value in table.items()}
    env = {"CODEX_HOME": f"{launch.state}/codex"}
    files = {}
    before = ""
    if launch.direct:
        files = {} if launch.resumes else {"codex/auth.json": launch.key}  # it may have renewed it
    else:
        provider = {
            "name": "gateway",
            "base_url": f"{launch.address}/v1",
            "env_key": "OPENAI_API_KEY",
        }
        settings |= {f"model_providers.gateway.{key}": value for key, value in provider.items()}
        settings["model_providers.gateway.stream_idle_timeout_ms"] = WEEK_MS
        settings["model_provider"] = "gateway"
        env["OPENAI_API_KEY"] = launch.key
    if not launch.compacts:  # its catalogue of models caps whatever window is set
        settings["model_auto_compact_token_limit"] = HUGE_WINDOW
        settings["model_catalog_json"] = f"{launch.state}/models.json"
        before = (
            "codex debug models --bundled | sed -E "
            f"""'s/"(max_)?context_window": ?[0-9]+/"\\1context_window":{HUGE_WINDOW}/g; """
            """s/("auto_compact_token_limit": ?)[0-9]+/\\1null/g' """
            '>"$ORCHESTRATE_STATE/models.json"\n'
        )
    files["codex/config.toml"] = "".join(
        f"{key} = {_toml(value)}\n" for key, value in settings.items() if value is not None
    )
    command = (
        "exec codex exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox "
        f"{'resume --last ' * launch.resumes}- <{PROMPT_FILE}"
    )
    return launch.invocation(before + command, env, files, "codex/sessions/*/*/*/*.jsonl")


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def purpose_of(headers: Mapping[str, str]) -> e.Purpose | None:
    about = headers.get("x-codex-turn-metadata", "")
    if "x-openai-subagent" in headers:
        return "delegate"
    if '"request_kind":"compaction"' in about:
        return "summary"
    return "work" if '"request_kind":"turn"' in about and '_source":"user"' in about else None


class CodexLogParser:
    """Its rollout files, one for each thread. Its output has no usage until the end."""

    def __init__(self) -> None:
        self._format = OpenAIResponses()
        self._sides: set[str] = set()
        self._output: dict[str, list[Json]] = {}

    def take(self, file: str, line: Json) -> Iterator[LogEntry]:
        payload = line.get("payload") or {}
        is_main = file not in self._sides
        match line.get("type"):
            case "session_meta" if payload.get("thread_source", "user") != "user":
                self._sides.add(file)
            case "response_item" if self._format.is_reply(payload):
                self._output.setdefault(file, []).append(payload)
            case "response_item" if is_main:
                yield from (m for m in self._format.read_item(payload) if isinstance(m, Result))
            case "token_usage_record":
                usage = payload["usage"]
                usage["input_tokens_details"] = {"cached_tokens": usage.get("cached_input_tokens")}
                whole = {"output": self._output.pop(file, []), "usage": usage}
                reader = self._format.reader(progress := Progress())
                reader.take({"type": "response.completed", "response": whole})
                yield LoggedReply(list(reader.blocks()), "end", progress.usage, is_main)
            case "event_msg" if is_main and payload.get("error"):
                yield LoggedError(str(payload["error"].get("message")))
