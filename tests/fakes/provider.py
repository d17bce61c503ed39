"""The fake provider: it checks a request, asks the test's script what to answer, and bills it."""

import json
import threading
import time
import uuid
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from tests.fakes import clouds
from tests.fakes.answers import Answer, HttpError, Piece, RawStream, Turn
from tests.fakes.anthropic_format import MAX_OUTPUT, AnthropicFormat
from tests.fakes.cache import Cache
from tests.fakes.openai_format import OpenAIFormat
from tests.fakes.responses_format import ResponsesFormat
from tests.fakes.seen import Bill, Seen, tokens
from tests.fakes.server import Exchange, Server
from tests.fakes.wire_format import Format, Reading, Refused

KEY = "sk-fake-0123456789abcdefghij"

Script = Callable[[Seen], Answer]


class Provider:
    """Serves every format while it is entered. An exception in the script is raised on leaving.

    `key=None` takes any key, and `models=None` any model. `clock` ages the cache, which stores no
    prefix shorter than `min_prefix` tokens. `chat` is the vendor whose chat completions it follows.
    `key_headers` are those that it reads the key from.
    """

    def __init__(
        self,
        script: Script,
        window: int = 200_000,
        key: str | None = KEY,
        models: Collection[str] | None = None,
        *,
        clock: Callable[[], float] = time.monotonic,
        min_prefix: int = 512,
        port: int = 0,
        chat: type[OpenAIFormat] = OpenAIFormat,
        key_headers: Collection[str] = ("authorization", "x-api-key"),
        tokens_per_minute: int | None = None,
    ) -> None:
        self.script = script
        self.window = window
        self.key = key
        self.models = models
        self.key_headers = key_headers
        self.tokens_per_minute = tokens_per_minute
        self.requests: list[Seen] = []
        self.refusals: list[str] = []  # of malformed requests: not a bad key or model, nor overflow
        self.pages: dict[str, Any] = {}  # by path, JSON or an HttpError to answer a GET with
        self._clock = clock
        self._cache = Cache(clock, min_prefix)
        self._formats: dict[str, Format] = {
            format.path: format for format in (AnthropicFormat(), chat(), ResponsesFormat())
        }
        self._lock = threading.Lock()
        self._failures: list[BaseException] = []
        self._server = Server(self._serve, port)
        self.port: int = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop()
        if self._failures:
            raise self._failures[0]

    @property
    def env(self) -> dict[str, str]:
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": self.key or KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": self.key or KEY,
        }

    @property
    def billed(self) -> Bill:
        return sum((seen.usage for seen in self.requests), Bill())

    @property
    def connections(self) -> int:
        """How many were ever opened."""
        return len(self._server.connections)

    def _serve(self, http: Exchange) -> None:
        path = unquote(urlsplit(http.path).path)
        cloud = clouds.cloud_at(path)
        usual = AnthropicFormat if cloud or "anthropic-version" in http.headers else OpenAIFormat
        format = self._formats.get(path, self._formats[usual.path])
        try:
            if http.command == "GET":
                http.send_json(200, self._page(http, format, path))
            elif cloud or path == format.path:
                self._complete(http, format, cloud)
            else:
                raise Refused(HttpError(404, "Not Found"))
        except Refused as refused:
            error = refused.error
            if refused.malformed:
                self.refusals.append(error.message)
            http.send_json(error.status, format.error_body(error), error.headers)

    def _check_key(self, http: Exchange, format: Format) -> None:
        bearer = http.headers.get("authorization", "").removeprefix("Bearer ")
        sent = {"authorization": bearer, "x-api-key": http.headers.get("x-api-key")}
        if self.key is not None and self.key not in map(sent.get, self.key_headers):
            raise Refused(format.bad_key())

    def _check_model(self, name: str, format: Format) -> None:
        if self.models is not None and name not in self.models:
            raise Refused(format.unknown_model(name))

    def _page(self, http: Exchange, format: Format, path: str) -> Any:
        self._check_key(http, format)
        if path in self.pages:
            if isinstance(self.pages[path], HttpError):
                raise Refused(self.pages[path])
            return self.pages[path]
        if path == "/v1/models":
            served = {"object": "model", "max_model_len": self.window}
            return {
                "object": "list",
                "data": [{"id": id} | served for id in self.models or ["any"]],
            }
        if not path.startswith("/v1/models/"):
            raise Refused(HttpError(404, "Not Found"))
        name = path.removeprefix("/v1/models/")
        self._check_model(name, format)
        limits = {"max_input_tokens": self.window, "max_tokens": MAX_OUTPUT}
        return {"type": "model", "id": name, "lifecycle": "active"} | limits

    def _complete(self, http: Exchange, format: Format, cloud: clouds.Cloud | None) -> None:
        headers = {name.lower(): value for name, value in http.headers.items()}
        seen = Seen(format.api, http.data.decode(errors="replace"), headers, self._clock())
        seen.path = http.path
        try:
            reading = self._admit(http, format, seen, cloud)
        finally:
            self.requests.append(seen)
        answer = self._ask(seen)
        if isinstance(answer, Turn) and not seen.body.get("stream"):
            raise Refused("This provider streams its turns. Script a whole reply with raw_stream.")
        if isinstance(answer, Turn):
            with self._lock:
                self._cache.store(reading.prefixes, format.look_back)
            _play(http, format, seen, reading, _fit(answer, reading, self.window))
            return
        seen.usage = Bill()
        if isinstance(answer, HttpError):
            raise Refused(answer)
        http.open_stream(answer.content_type)
        for event in answer.events:
            http.stream(event if isinstance(event, str) else format.frame(event))
        http.end_stream()

    def _admit(
        self, http: Exchange, format: Format, seen: Seen, cloud: clouds.Cloud | None
    ) -> Reading:
        try:
            seen.body = json.loads(http.data.decode())
            json.dumps(seen.body, ensure_ascii=False, allow_nan=False).encode()  # lone surrogates
            if not (cloud and clouds.is_signed(http)):
                self._check_key(http, format)
            if cloud:
                cloud(http, seen)
            self._check_model(seen.body["model"], format)
            reading = format.read(seen, self.window)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Refused(f"The request body is not valid: {error!r}") from None
        if (asked := reading.prefixes[-1].tokens) > (self.tokens_per_minute or asked):
            message = (
                f"Request too large for {seen.body['model']} in organization org-fake on tokens "
                f"per min (TPM): Limit {self.tokens_per_minute}, Requested {asked}."
            )
            raise Refused(HttpError(429, message, "tokens", code="rate_limit_exceeded"))
        with self._lock:
            bill = self._cache.quote(reading.prefixes, format.look_back)
        if not format.bills_cache_writes:
            bill = Bill(input=bill.input + bill.cache_write, cache_read=bill.cache_read)
        seen.usage = bill
        return reading

    def _ask(self, seen: Seen) -> Answer:
        try:
            answer = self.script(seen)
            assert isinstance(answer, Turn | HttpError | RawStream), f"not an answer: {answer!r}"
        except BaseException as failure:  # pytest.fail raises no Exception
            self._failures.append(failure)
            return HttpError(400, f"The test's script failed: {failure!r}")
        return answer


def _fit(turn: Turn, reading: Reading, window: int) -> Turn:
    """Give the calls their ids, and cut the reply where max_tokens or the window ends."""
    room = window - reading.prefixes[-1].tokens
    left, stop = min((reading.max_tokens, "length"), (room, "window"))
    pieces: list[Piece] = []
    for piece in turn.pieces:
        if piece.kind == "call" and piece.id is None:
            piece = replace(piece, id=f"call_{uuid.uuid4().hex[:16]}")
        if tokens(piece.text) > left:
            start = piece.text.encode(errors="replace")[: left * 4].decode(errors="ignore")
            cut = [replace(piece, text=start, whole=False)] if start else []
            return replace(turn, pieces=(*pieces, *cut), stop=stop)
        left -= tokens(piece.text)
        pieces.append(piece)
    return replace(turn, pieces=tuple(pieces))


def _play(http: Exchange, format: Format, seen: Seen, reading: Reading, turn: Turn) -> None:
    # Each part is billed before it is sent, so the bill is never behind what a client has read.
    bill = seen.usage
    bill.output = 1
    http.open_stream()
    http.stream(format.frame(format.opening(seen)))
    if http.left_within(None if turn.fault == "stall" else turn.delay):
        seen.abandoned.set()
        http.close_connection = True
        return
    bill.output = max(1, sum(tokens(piece.text) for piece in turn.pieces))
    bill.thinking = sum(tokens(piece.text) for piece in turn.pieces if piece.kind == "thinking")
    http.stream("".join(map(format.frame, format.content(seen, reading, turn))))
    if turn.fault == "drop":
        http.close_connection = True
        return
    if isinstance(turn.fault, HttpError):
        http.stream(format.frame(format.error_body(turn.fault)))
    elif turn.fault is None:
        http.stream("".join(format.closing(seen, turn, bill)))
    http.end_stream()
