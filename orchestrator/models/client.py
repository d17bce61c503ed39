"""A model behind an API: its formats write and read, and the transport sends."""

from collections.abc import Sequence
from urllib.parse import quote

from orchestrator.journal.state.raw_request import Item, RawRequest
from orchestrator.messages import Message
from orchestrator.models.base import Completion, ModelLimits, ModelRequest, Progress, Rejected
from orchestrator.models.endpoint import Endpoint, endpoint_kind
from orchestrator.models.errors import MALFORMED, outage, unreadable
from orchestrator.models.formats import default_format, format_at
from orchestrator.models.formats.base import RequestOptions, end_of
from orchestrator.models.reply import build_reply
from orchestrator.models.transport import Transport
from orchestrator.models.wire import OUTPUT_LIMITS, Json, check_extra, count, encode, with_extra

# llama.cpp also gives n_ctx_train, which is what the model could take and not what it was given.
_WINDOWS = ("max_input_tokens", "max_model_len", "meta.n_ctx", "n_ctx", "context_length")
_OUTPUTS = ("max_tokens", "max_output_tokens", "top_provider.max_completion_tokens")
# What would keep a note from being plain text, or cut it short.
_SHAPING = ("response_format", "text", "stop", "stop_sequences", "max_output_tokens")


class ModelClient:
    """The Model for both kinds of agent. An external agent's thread goes as that agent wrote it."""

    def __init__(self, endpoint: Endpoint, options: RequestOptions) -> None:
        """Raises InputError."""
        check_extra(options.spec.extra)
        self._spec = options.spec
        self._endpoint = endpoint
        self._options = options
        self._transport = Transport(options.spec, endpoint)

    async def limits(self) -> ModelLimits:
        """From whichever of the task, the server and the profile can tell them."""
        name = self._spec.name
        official = self._endpoint.official
        entry: Json = {}
        if official or endpoint_kind(self._spec).describes_models:
            path = f"/v1/models/{quote(name, safe='')}"
            entry = await self._transport.look_up(path, must_exist=official)
        if not official and not _first(entry, _WINDOWS):
            entry = _listed(await self._transport.look_up("/v1/models"), name) or entry
        if entry.get("lifecycle") == "retired":
            raise Rejected(f"{name} has been retired. Put a current model in model.name.")
        known = self._options.profile.limits
        return ModelLimits(
            self._spec.context_window or _first(entry, _WINDOWS) or known.context_window,
            _first(entry, _OUTPUTS) or known.max_output,
        )

    async def complete(self, request: ModelRequest, progress: Progress) -> Completion:
        format = format_at(request.raw.path) if request.raw else default_format(self._spec)
        reader = format.reader(progress)
        if request.raw:
            content = self._forwarded_body(request.raw, request)
            await self._transport.forward(request.raw, content, reader, request.sink)
        else:
            body = with_extra(format.write_body(request, self._options), self._spec.extra)
            headers = format.headers(self._options)
            await self._transport.send(format.path, headers, encode(body), reader)
        if reader.aborted:
            raise outage(self._endpoint, f"gave up on the reply ({reader.aborted})")
        if reader.stop is None:
            raise outage(self._endpoint, "ended its stream before the reply was complete")
        try:
            reply = build_reply(reader.blocks(), reader.stop, request.messages)
        except MALFORMED as error:
            raise unreadable(self._endpoint, error) from None
        return Completion(reply, progress.usage)

    async def close(self) -> None:
        await self._transport.close()

    def _forwarded_body(self, raw: RawRequest, request: ModelRequest) -> bytes:
        format = format_at(raw.path)
        body: Json = {format.history_key: _extended(raw, request.unsent)}
        body |= with_extra(raw.settings, self._spec.extra) | {"model": self._spec.name}
        if request.sink is None:  # the question is the supervisor's
            body = {k: v for k, v in body.items() if k not in (*_SHAPING, *OUTPUT_LIMITS)}
            if body.get("tool_choice") not in ("auto", {"type": "auto"}):
                body.pop("tool_choice", None)
        format.limit_reply(body, request.max_tokens, self._options)
        return format.encode_forwarded(body, self._options)


def _extended(raw: RawRequest, unsent: Sequence[Message]) -> list[Item | Json]:
    format = format_at(raw.path)
    added = format.write_items(unsent)
    at = len(raw.items) if added and format.is_reply(added[0]) else end_of(raw.items)
    return [*raw.items[:at], *added, *raw.items[at:]]


def _listed(page: Json, name: str) -> Json:
    data = page.get("data")
    entries = [entry for entry in data if isinstance(entry, dict)] if isinstance(data, list) else []
    # llama.cpp serves its one model under any name.
    only = entries[0] if len(entries) == 1 else {}
    return next((entry for entry in entries if entry.get("id") == name), only)


def _first(entry: Json, paths: tuple[str, ...]) -> int | None:
    return next(filter(None, (count(entry, path) for path in paths)), None)
