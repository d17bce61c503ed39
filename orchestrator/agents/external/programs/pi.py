"""The Pi coding agent."""

import json
from collections.abc import Iterator

from orchestrator.agents.external.process import Invocation
from orchestrator.agents.external.programs.base import (
    HUGE_WINDOW,
    LOG,
    PROMPT_FILE,
    SYSTEM_FILE,
    TO_LOG,
    LaunchRequest,
    LogEntry,
    LoggedError,
    LoggedReply,
)
from orchestrator.messages import Result, Stop, Text, Thinking, Usage
from orchestrator.models.endpoint import endpoint_kind
from orchestrator.models.formats import default_format
from orchestrator.models.formats.anthropic import AnthropicMessages
from orchestrator.models.formats.base import text_of
from orchestrator.models.formats.openai_chat import OpenAIChat
from orchestrator.models.formats.openai_responses import OpenAIResponses
from orchestrator.models.profiles import profile_of
from orchestrator.models.reply import RawBlock, RawCall
from orchestrator.models.wire import Json, count, encode

# What Pi calls each wire format, and the provider that it logs in to for it.
_API_AND_PROVIDER = {
    AnthropicMessages.path: ("anthropic-messages", "anthropic"),
    OpenAIChat.path: ("openai-completions", "openai-codex"),
    OpenAIResponses.path: ("openai-responses", "openai-codex"),
}


def invoke(launch: LaunchRequest) -> Invocation:
    model = launch.task.model
    api, login_provider = _API_AND_PROVIDER[default_format(model).path]
    window = (launch.sizes.window or 128_000) if launch.compacts else HUGE_WINDOW
    listed: Json = {"reasoning": True, "contextWindow": window, "maxTokens": launch.sizes.reply}
    # Pi tells these from a server's address or a model's name, and takes a gateway for OpenAI.
    if api == "openai-completions":
        listed["compat"] = {"supportsStore": False, "supportsDeveloperRole": False}
    elif api == "anthropic-messages" and profile_of(model.name).thinks_adaptively:
        listed["compat"] = {"forceAdaptiveThinking": True}
    gateway = {
        "baseUrl": launch.address + endpoint_kind(model).url_suffix,
        "api": api,
        "apiKey": launch.key,
        "models": [{"id": model.name, **listed}],
    }
    settings = {
        "compaction": {"enabled": launch.compacts},
        "cacheWarming": "off",
        "enableInstallTelemetry": False,
    }
    files = {"pi/settings.json": json.dumps(settings), "tmp/.keep": ""}
    if launch.direct:
        files |= {} if launch.resumes else {"pi/auth.json": launch.key}
    else:
        files["pi/models.json"] = json.dumps({"providers": {"gateway": gateway}})
    env = {
        "PI_CODING_AGENT_DIR": f"{launch.state}/pi",
        "TMPDIR": f"{launch.state}/tmp",  # where it spills long output
        "PI_OFFLINE": "1",
        "PI_TELEMETRY": "0",
        "PI_SKIP_VERSION_CHECK": "1",
        "ORCHESTRATE_MODEL": model.name,
    }
    provider = f"{login_provider} --mode json {TO_LOG}" if launch.direct else "gateway"
    session = '"$ORCHESTRATE_STATE/session.jsonl"'
    command = (
        f'exec pi --provider {provider} --model "$ORCHESTRATE_MODEL" --session {session} '
        f'--append-system-prompt "$(cat {SYSTEM_FILE})" --no-context-files --no-extensions '
        f"--no-skills --no-prompt-templates --no-approve -p <{PROMPT_FILE}"
    )
    if model.effort:
        env["ORCHESTRATE_EFFORT"] = model.effort
        command += ' --thinking "$ORCHESTRATE_EFFORT"'
    afresh = "" if launch.resumes else f"rm -f {session}\n"
    return launch.invocation(afresh + command, env, files, LOG)


class PiLogParser:
    """Its JSON output, where an error is the stop reason of a reply."""

    def take(self, file: str, line: Json) -> Iterator[LogEntry]:
        message = line["message"] if line.get("type") == "message_end" else {}
        match message.get("role"):
            case "assistant" if message.get("stopReason") == "error":
                yield LoggedError(str(message.get("errorMessage")))
            case "assistant":
                names = ("input", "cacheRead", "cacheWrite", "output")
                usage = Usage(*(count(message, f"usage.{name}") or 0 for name in names))
                stop: Stop = "length" if message.get("stopReason") == "length" else "end"
                yield LoggedReply([*map(_block, message["content"])], stop, usage)
            case "toolResult":
                text = text_of(message["content"])
                failed = bool(message.get("isError"))
                yield Result(str(message["toolCallId"]), text, failed)


def _block(block: Json) -> RawBlock:
    if block["type"] == "toolCall":
        return RawCall(block["id"], block["name"], encode(block["arguments"]).decode())
    if block["type"] == "thinking":
        return Thinking({"thinking": block["thinking"]})
    return Text(text_of([block]))
