"""How each agent is started. All of them are a command, its variables and a few files."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from orchestrator.agents.external.logs import ClaudeFeed, CodexFeed, Feed, PiFeed
from orchestrator.agents.external.process import ADDRESS, Invocation
from orchestrator.agents.gateway.gateway import Hint
from orchestrator.journal import events as e
from orchestrator.meter.sizes import Sizes
from orchestrator.task.schema import Task

# A program that believes this neither compacts nor gives up. The supervisor knows the real window.
_ENDLESS = 100_000_000
_A_WEEK = 7 * 86_400_000  # milliseconds: a request is held for as long as an outage lasts
_PROMPT = '"$ORCHESTRATE_STATE/prompt"'
_SYSTEM = '"$ORCHESTRATE_STATE/system"'
_LOG = "log"
_TO_LOG = '>>"$ORCHESTRATE_STATE/log"'


@dataclass(frozen=True)
class LaunchRequest:
    """One start of a program."""

    task: Task
    sizes: Sizes
    state: str  # its folder
    system: str
    prompt: str
    resumes: bool
    key: str  # the gateway's token; or, in direct mode, the login

    @property
    def direct(self) -> bool:
        return bool(self.task.agent.login)

    @property
    def compacts(self) -> bool:
        return not self.task.reset.enabled

    def invocation(
        self, command: str, env: dict[str, str], files: dict[str, str], log: str = ""
    ) -> Invocation:
        # Given no session to resume, some programs would quietly begin one without the task.
        mark = '"$ORCHESTRATE_STATE/begun"'
        guard = f"[ -e {mark} ] || {{ echo Its files are gone.; exit 1; }}"
        return Invocation(
            f"{guard if self.resumes else f': >{mark}'}\n{command}",
            {"ORCHESTRATE_STATE": self.state} | env,
            {"prompt": self.prompt, "system": self.system} | files,
            log if self.direct else "",
        )


@dataclass(frozen=True)
class Program:
    invoke: Callable[[LaunchRequest], Invocation]
    binary: str | None = None
    hint: Hint = lambda headers: None
    feed: Callable[[], Feed] | None = None


def _command(start: LaunchRequest) -> Invocation:
    agent = start.task.agent
    model = start.task.model
    provider = model.dialect.upper()
    suffix = "/v1" if model.dialect == "openai" else ""
    env = {
        "ORCHESTRATE_PROMPT": f"{start.state}/prompt",
        "ORCHESTRATE_MODEL": model.name,
        f"{provider}_BASE_URL": ADDRESS + suffix,
        f"{provider}_API_KEY": start.key,
    }
    whole = {} if start.resumes else {"prompt": f"{start.system}\n\n{start.prompt}"}
    command = str(agent.resume if start.resumes else agent.command)
    return start.invocation(f'exec <"$ORCHESTRATE_PROMPT"\n{command}', env, whole)


def _claude_code(start: LaunchRequest) -> Invocation:
    model = start.task.model
    timeout = str(round(start.task.sandbox.command_timeout * 1000))
    switches = (
        "DISABLE_TELEMETRY DISABLE_AUTOUPDATER DISABLE_ERROR_REPORTING "
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY CLAUDE_CODE_DISABLE_CLAUDE_MDS "
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC CLAUDE_CODE_GATEWAY_HINT_HEADERS "
        "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK"
    )
    env = dict.fromkeys(switches.split(), "1") | {
        "CLAUDE_CONFIG_DIR": f"{start.state}/claude",
        "CLAUDE_CODE_TMPDIR": f"{start.state}/tmp",
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(start.sizes.reply),
        "BASH_DEFAULT_TIMEOUT_MS": timeout,
        "BASH_MAX_TIMEOUT_MS": timeout,
        "ANTHROPIC_MODEL": model.name,
        "CLAUDE_CODE_SUBAGENT_MODEL": model.name,
        **{f"ANTHROPIC_DEFAULT_{line}_MODEL": model.name for line in ("OPUS", "SONNET", "HAIKU")},
    }
    if start.task.sandbox.kind != "host":  # without it, it refuses to run unasked as root
        env["IS_SANDBOX"] = "1"
    if model.effort:
        env["CLAUDE_CODE_EFFORT_LEVEL"] = model.effort
    if not start.compacts:
        env |= {"DISABLE_AUTO_COMPACT": "1", "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE": str(_ENDLESS)}
    elif start.sizes.window:
        env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = str(start.sizes.window)
    command = (
        'exec claude -p --dangerously-skip-permissions --setting-sources "" --strict-mcp-config '
        f"--disallowedTools WebSearch --append-system-prompt-file {_SYSTEM} <{_PROMPT}"
    )
    if start.direct:
        env["CLAUDE_CODE_OAUTH_TOKEN"] = start.key
        command += f" --output-format stream-json --verbose --include-partial-messages {_TO_LOG}"
    else:
        env |= {"ANTHROPIC_BASE_URL": ADDRESS, "ANTHROPIC_API_KEY": start.key}
        waits = ("API", "CLAUDE_STREAM_FIRST_BYTE", "CLAUDE_STREAM_IDLE")
        env |= {f"{wait}_TIMEOUT_MS": str(_A_WEEK) for wait in waits}
    return start.invocation(command + " --continue" * start.resumes, env, {"tmp/.keep": ""}, _LOG)


def _claude_hint(headers: Mapping[str, str]) -> e.Purpose | None:
    kind = headers.get("x-claude-code-request-class")
    if "x-claude-code-agent-id" in headers or kind == "subagent":
        return "delegate"
    if kind is None:
        return None
    return "work" if kind == "main" else "summary" if "compact" in kind else "aside"


def _codex(start: LaunchRequest) -> Invocation:
    model = start.task.model
    settings: dict[str, object] = {
        "model": model.name,
        "model_reasoning_effort": model.effort,
        "model_context_window": start.sizes.window if start.compacts else _ENDLESS,
        "developer_instructions": start.system,
        "project_doc_max_bytes": 0,
        "web_search": "disabled",
        "check_for_update_on_startup": False,
        "skills.include_instructions": False,
        "analytics.enabled": False,
        "feedback.enabled": False,
        **{f"features.{name}": False for name in ("memories", "plugins", "apps")},
    }
    env = {"CODEX_HOME": f"{start.state}/codex"}
    files = {}
    before = ""
    if start.direct:
        files = {} if start.resumes else {"codex/auth.json": start.key}  # it may have renewed it
    else:
        provider = {"name": "gateway", "base_url": f"{ADDRESS}/v1", "env_key": "OPENAI_API_KEY"}
        settings |= {f"model_providers.gateway.{key}": value for key, value in provider.items()}
        settings["model_providers.gateway.stream_idle_timeout_ms"] = _A_WEEK
        settings["model_provider"] = "gateway"
        env["OPENAI_API_KEY"] = start.key
    if not start.compacts:  # its catalogue of models caps whatever window is set
        settings["model_auto_compact_token_limit"] = _ENDLESS
        settings["model_catalog_json"] = f"{start.state}/models.json"
        before = (
            "codex debug models --bundled | sed -E "
            f"""'s/"(max_)?context_window": ?[0-9]+/"\\1context_window":{_ENDLESS}/g; """
            """s/("auto_compact_token_limit": ?)[0-9]+/\\1null/g' """
            '>"$ORCHESTRATE_STATE/models.json"\n'
        )
    files["codex/config.toml"] = "".join(
        f"{key} = {_toml(value)}\n" for key, value in settings.items() if value is not None
    )
    command = (
        "exec codex exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox "
        f"{'resume --last ' * start.resumes}- <{_PROMPT}"
    )
    return start.invocation(before + command, env, files, "codex/sessions/*/*/*/*.jsonl")


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _codex_hint(headers: Mapping[str, str]) -> e.Purpose | None:
    about = headers.get("x-codex-turn-metadata", "")
    if "x-openai-subagent" in headers:
        return "delegate"
    if '"request_kind":"compaction"' in about:
        return "summary"
    return "work" if '"request_kind":"turn"' in about and '_source":"user"' in about else None


def _pi(start: LaunchRequest) -> Invocation:
    model = start.task.model
    anthropic = model.dialect == "anthropic"
    window = (start.sizes.window or 128_000) if start.compacts else _ENDLESS
    listed = {"reasoning": True, "contextWindow": window, "maxTokens": start.sizes.reply}
    gateway = {
        "baseUrl": ADDRESS if anthropic else f"{ADDRESS}/v1",
        "api": "anthropic-messages" if anthropic else "openai-completions",
        "apiKey": start.key,
        "models": [{"id": model.name, **listed}],
    }
    settings = {
        "compaction": {"enabled": start.compacts},
        "cacheWarming": "off",
        "enableInstallTelemetry": False,
    }
    files = {"pi/settings.json": json.dumps(settings), "tmp/.keep": ""}
    if start.direct:
        files |= {} if start.resumes else {"pi/auth.json": start.key}
    else:
        files["pi/models.json"] = json.dumps({"providers": {"gateway": gateway}})
    env = {
        "PI_CODING_AGENT_DIR": f"{start.state}/pi",
        "TMPDIR": f"{start.state}/tmp",  # where it spills long output
        "PI_OFFLINE": "1",
        "PI_TELEMETRY": "0",
        "PI_SKIP_VERSION_CHECK": "1",
        "ORCHESTRATE_MODEL": model.name,
    }
    direct = "anthropic" if anthropic else "openai-codex"
    provider = f"{direct} --mode json {_TO_LOG}" if start.direct else "gateway"
    session = '"$ORCHESTRATE_STATE/session.jsonl"'
    command = (
        f'exec pi --provider {provider} --model "$ORCHESTRATE_MODEL" --session {session} '
        f'--append-system-prompt "$(cat {_SYSTEM})" --no-context-files --no-extensions '
        f"--no-skills --no-prompt-templates --no-approve -p <{_PROMPT}"
    )
    if model.effort:
        env["ORCHESTRATE_EFFORT"] = model.effort
        command += ' --thinking "$ORCHESTRATE_EFFORT"'
    afresh = "" if start.resumes else f"rm -f {session}\n"
    return start.invocation(afresh + command, env, files, _LOG)


PROGRAMS: dict[str | None, Program] = {
    None: Program(_command),
    "pi": Program(_pi, "pi", feed=PiFeed),
    "claude-code": Program(_claude_code, "claude", _claude_hint, ClaudeFeed),
    "codex": Program(_codex, "codex", _codex_hint, CodexFeed),
}
