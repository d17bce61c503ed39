"""Refuses every request that does not come from the holder of the link, before it is routed.

The link's token sets a cookie, so that links between pages work. A browser also sends that cookie
to every other port of this machine, such as that of a program which an agent wrote. So the cookie
is only a digest of the token and only lets one read; an action needs the token itself, in a header.
"""

import hashlib
import hmac
import re

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port will do, since an ssh tunnel may have another at its near end.
_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::([0-9]{1,5}))?", re.IGNORECASE)
_READING = ("GET", "HEAD")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Checks Host, Origin and the token, and gives every response its protective headers."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token
        self._cookie = hashlib.sha256(token.encode()).hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = self._refusal(request)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if refusal is None and "token" in request.query_params:
                    cookie = f"{_cookie_name(request)}={self._cookie}"
                    headers.append("Set-Cookie", f"{cookie}; Path=/; HttpOnly; SameSite=Lax")
            await send(message)

        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return PlainTextResponse(
                "This server answers only as 127.0.0.1 or localhost. "
                "From another machine, use an ssh tunnel.",
                403,
            )
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("This request came from another site's page.", 403)
        if not self._has_token(request):
            return PlainTextResponse(
                "Open the link that `orchestrate serve` printed. It is new each time that starts.",
                401,
                {"WWW-Authenticate": "Bearer"},
            )
        return None

    def _has_token(self, request: Request) -> bool:
        if "token" in request.query_params:  # if it is an old one, the page must not keep it
            return _is_same(request.query_params["token"], self._token)
        if _is_same(request.headers.get("authorization", ""), f"Bearer {self._token}"):
            return True
        cookie = request.cookies.get(_cookie_name(request), "")
        return request.method in _READING and _is_same(cookie, self._cookie)


def _cookie_name(request: Request) -> str:
    """With the port that the browser sees, so that two servers do not take each other's place."""
    host = _LOOPBACK.fullmatch(request.headers["host"])
    return f"orchestrate-{host and host[1]}"


def _is_same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())
