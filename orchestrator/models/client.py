"""One request through either SDK, which are twins below their typed methods.

Bodies go out as ready bytes and events come back as plain JSON. The typed methods walk the whole
history on every request, and their stream helpers hide how a broken reply ended.
"""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import httpx2

from orchestrator.models.base import ModelError, Progress, Rejected, Unavailable
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.failures import CONNECT_SECONDS, classify, headers_after, lost, outage
from orchestrator.models.wire import Json, check_extra, encode, with_extra
from orchestrator.task.schema import ModelSpec

LOOKUP_SECONDS = 5.0


class Client:
    def __init__(
        self, sdk: ModuleType, make: Callable[..., Any], spec: ModelSpec, endpoint: Endpoint
    ) -> None:
        """`make` is the async client class of `sdk`. Raises InputError."""
        check_extra(spec.extra)
        self.spec = spec
        self.endpoint = endpoint
        self._sdk = sdk
        self.headers: dict[str, str] = {}
        self._client = make(
            base_url=endpoint.base_url,
            # Given no key, an SDK would search the machine for one, or refuse to start.
            api_key=endpoint.key or "none",
            max_retries=0,
            timeout=httpx2.Timeout(spec.stall_timeout, connect=CONNECT_SECONDS),
        )

    async def stream(
        self, path: str, body: Json, progress: Progress, take: Callable[[Json], None]
    ) -> None:
        """Post `body`, and hand each event to `take` until the stream ends. Raises ModelError."""
        content = encode(with_extra(body, self.spec.extra))
        with self._translated(progress):
            events = await self._client.post(
                path,
                content=content,
                cast_to=object,
                options={"headers": self.headers},
                stream=True,
                stream_cls=self._sdk.AsyncStream[object],
            )
            async with events:
                progress.accepted = True
                await self._require_a_stream(events.response)
                try:
                    async for event in events:
                        take(event)
                except (ValueError, LookupError, TypeError, AttributeError) as error:
                    raise self.outage(f"sent a stream that cannot be read ({error!r})") from error

    async def look_up(self, path: str, *, must_exist: bool = False) -> Json:
        """A free GET, or {} if the server cannot say. Raises Rejected where that is certain."""
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                page = await self._client.get(path, cast_to=object)
        except self._sdk.APIStatusError as error:
            # A restricted key can be barred from the list of models, yet be free to use them.
            bad_key = error.status_code == 401 and "missing scope" not in str(error).lower()
            if bad_key or (error.status_code == 404 and must_exist):
                failure = self._failure(error.response, error.body)
                if isinstance(failure, Rejected):
                    raise failure from None
            return {}
        except (self._sdk.APIError, httpx2.HTTPError, TimeoutError, ValueError):
            return {}
        return page if isinstance(page, dict) else {}

    async def close(self) -> None:
        await self._client.close()

    def outage(self, what: str) -> Unavailable:
        return outage(self.endpoint, what)

    async def _require_a_stream(self, response: httpx2.Response) -> None:
        if "application/json" not in response.headers.get("content-type", ""):
            return
        try:
            body = json.loads(await response.aread())
        except ValueError:
            return  # a stream with the wrong label, which can still be read from the start
        if isinstance(body, dict) and body.get("error"):
            raise self._failure(response, body)
        raise Rejected(
            f"{self.endpoint.host} answered with plain JSON where a stream was asked for. "
            "Check model.base_url and model.api, and that the server can stream."
        )

    @contextmanager
    def _translated(self, progress: Progress) -> Iterator[None]:
        # `from None` throughout: an SDK's exception can quote the key.
        try:
            yield
        except self._sdk.APIStatusError as error:
            progress.refused = not progress.accepted
            raise self._failure(error.response, error.body) from None
        except self._sdk.APIConnectionError as error:
            raise self._lost(error.__cause__ or error, progress) from None
        except httpx2.HTTPError as error:
            raise self._lost(error, progress) from None
        except self._sdk.APIError as error:  # how OpenAI's SDK reports an error inside a stream
            raise classify(self.endpoint, self.spec.name, 200, error.body, {}) from None

    def _failure(self, response: httpx2.Response, body: object) -> ModelError:
        return classify(self.endpoint, self.spec.name, response.status_code, body, response.headers)

    def _lost(self, cause: BaseException, progress: Progress) -> Unavailable:
        failure = lost(self.endpoint, self.spec.stall_timeout, cause, progress)
        self.headers |= headers_after(self.endpoint, failure)
        return failure
