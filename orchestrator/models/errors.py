"""From a provider's error, in any server's wording, to what the supervisor should do about it."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from orchestrator.models.base import ModelError, NoCredit, Overflow, Rejected, Unavailable
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.prices import nearest_claude

# What reading JSON of an unexpected shape raises.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
_LONGEST_QUOTE = 500

_NO_CREDIT = re.compile(
    r"credit balance is too low|spend(ing)?.limit|specified (\w+ )?api usage limit"
    r"|billing_error|billing_hard_limit|insufficient.(balance|credit)|arrearage"
    # Qwen borrows OpenAI's code for a limit per minute, but words it differently.
    r"|insufficient_quota(?!.*allocated quota)"
)
_OVERFLOW = re.compile(
    r"prompt is too long|exceed context limit"  # Anthropic
    r"|context_length_exceeded|exceeds the context window"  # OpenAI
    r"|maximum context length|maximum model length"  # vLLM, DeepSeek, OpenRouter
    r"|exceed_context_size_error|exceeds the available context size"  # llama.cpp
    r"|context size has been exceeded"  # llama.cpp, while it generates
    r"|longer than the model's context length"  # SGLang
    r"|range of input length should be"  # Qwen
    r"|\[1261\]|prompt exceeds max length"  # GLM
    r"|input token count.* exceeds the maximum"  # Gemini
    r"|input is too long"  # Bedrock
)
# One request that is larger than a whole minute's allowance. Waiting will never let it through.
_OVER_THE_RATE = re.compile(r"request too large.*tokens per min", re.DOTALL)
# An error inside a 200 response has no status of its own, so its code or type stands in for one.
_STATUS_OF_NAME = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "content_filter": 400,
    "data_residency_mismatch": 403,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "timeout_error": 504,
    "server_error": 500,
    "tool_use_failed": 500,  # the model wrote a bad call, and may not when it is asked again
    "validationException": 400,  # Bedrock
    "throttlingException": 429,
}
_POLICY = re.compile(r"_policy(_violation)?$")  # such as bio_policy


def classify(
    endpoint: Endpoint, model: str, status: int, body: object, headers: Mapping[str, str]
) -> ModelError:
    """`body` is the error as JSON or text, with or without its envelope."""
    kind, code, message = _fields(body)
    said = f"{endpoint.host} answered {status}" if status != 200 else f"{endpoint.host} broke off"
    said += f" ({quote(endpoint, code)})" if _POLICY.search(code) else ""
    said += f": {quote(endpoint, message or kind or 'no reason given').rstrip('.')}."
    status = _status_of(kind, code) if status == 200 else status
    clues = f"{kind} [{code}] {message}".lower()

    if status == 402 or _NO_CREDIT.search(clues):
        return NoCredit(f"{said} Add credit or raise the spend limit, then resume the run.")
    if _OVER_THE_RATE.search(clues):
        return Overflow(f"{said} Set reset.context below that limit, or have the limit raised.")
    if status == 429:
        return Unavailable("rate_limit", said, retry_after(headers))
    if status == 413 or _OVERFLOW.search(clues):
        return Overflow(said)
    if status in (408, 504):
        return Unavailable("timeout", said, retry_after(headers))
    if status == 409 or status >= 500 or headers.get("x-should-retry") == "true":
        return Unavailable("outage", said, retry_after(headers))
    if status == 400 and "/v1/responses" in clues:
        return Rejected(said, "Set model.api to responses, with an agent that speaks it.")
    if status == 400 and "encrypted content is not supported" in clues:  # its name hid what it is
        return Rejected(said, "This model does not reason. Set model.api to openai.")
    if status == 400 and "valid api key" in clues:  # Gemini
        status = 401
    return Rejected(said, _remedy(endpoint, model, status), status in (400, 422))


def _status_of(kind: str, code: str) -> int:
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    if _POLICY.search(code) or _POLICY.search(kind):
        return 400
    return _STATUS_OF_NAME.get(code) or _STATUS_OF_NAME.get(kind, 500)


def outage(endpoint: Endpoint, what: str) -> Unavailable:
    return Unavailable("outage", f"{endpoint.host} {quote(endpoint, what)}.")


def unreadable(endpoint: Endpoint, error: Exception) -> Unavailable:
    return outage(endpoint, f"sent a reply that cannot be read ({error!r})")


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks us to wait. Not capped: patience is the caller's to set."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "")
        try:
            date = parsedate_tz(value)
            seconds = mktime_tz(date) - time.time() if date else float(value) * unit
        except (ValueError, OverflowError):
            continue
        if math.isfinite(seconds):
            return max(0.0, seconds)
    return None


def quote(endpoint: Endpoint, text: str) -> str:
    """A server's words, fit for a journal and a terminal: one short line, without our key."""
    # A short key is a placeholder such as EMPTY, and may be part of an ordinary word.
    for secret in (endpoint.key or "", *endpoint.headers.values()):
        text = text.replace(secret, "[key]") if len(secret) >= 8 else text
    line = " ".join("".join(c if c.isprintable() else " " for c in text[:10_000]).split())
    return line if len(line) <= _LONGEST_QUOTE else f"{line[:_LONGEST_QUOTE]} [cut]"


def _fields(body: object) -> tuple[str, str, str]:
    """An error's type, code and message."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"]
    if not isinstance(body, dict):
        return "", "", str(body or "")
    details = body.get("details")
    code = body.get("code") or (details.get("error_code") if isinstance(details, dict) else "")
    message = body.get("message") or body.get("detail") or body
    metadata = body.get("metadata")
    if isinstance(metadata, dict) and (raw := metadata.get("raw")):  # a router's upstream said it
        with suppress(ValueError, TypeError):
            raw = json.loads(raw)
        _, inner_code, inner = _fields(raw)
        message = f"{message}: {inner}" + (f" [{inner_code}]" if inner_code else "")
    return str(body.get("type") or ""), str(code or ""), str(message)


def _remedy(endpoint: Endpoint, model: str, status: int) -> str:
    variable = endpoint.key_variable
    if status in (401, 403) and endpoint.cloud and not endpoint.key:
        return endpoint.cloud.login_advice
    if status in (401, 403) and endpoint.headers:
        return f"Check the key in {variable}, and the variables that model.headers names."
    if status in (401, 403) and not endpoint.key:
        return f"No key was sent: set {variable}, or name another variable in model.api_key_env."
    if status == 401:
        return f"Put a valid key in {variable}."
    if status == 403:
        return f"Check that the key in {variable} may use {model}."
    if status in (404, 405):
        address = "" if endpoint.official else ", model.api and model.base_url (with its /v1)"
        guess = f" Did you mean {nearest}?" if (nearest := nearest_claude(model)) else ""
        return f"Check model.name ({model}){address}.{guess}"
    return f"Check model.name ({model}), model.effort, model.max_tokens and model.extra."
