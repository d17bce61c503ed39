"""What Bedrock and Vertex change in a Messages request, and how Bedrock signs and streams."""

import base64
import json
import re
import struct
from collections.abc import Callable
from urllib.parse import unquote
from zlib import crc32

from tests.fakes.answers import HttpError
from tests.fakes.seen import Seen
from tests.fakes.server import Exchange
from tests.fakes.wire_format import Refused

AWS_KEY_ID = "AKIAFAKEFAKEFAKEFAKE"
AWS_SECRET = "fake/secret/of/forty/characters/0123456"
REGION = "eu-west-3"
PROJECT = "fake-project"

_BEDROCK = re.compile(r"/model/(.+)/invoke(-with-response-stream)?")
_VERTEX = re.compile(
    rf"/v1/projects/{PROJECT}/locations/[\w-]+/publishers/anthropic/models/(.+):(streamR|r)awPredict"
)

Cloud = Callable[[Exchange, Seen], None]
"""Checks a request in the cloud's form, and edits `seen.body` into Anthropic's."""


def cloud_at(path: str) -> Cloud | None:
    return _bedrock if _BEDROCK.fullmatch(path) else _vertex if _VERTEX.fullmatch(path) else None


def is_signed(http: Exchange) -> bool:
    """Whether it has an AWS signature. A wrong one is refused."""
    found = re.search(r"SignedHeaders=(\S+), Signature=(\w+)", http.headers["authorization"] or "")
    if not found:
        return False
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    headers = {name: http.headers[name] for name in found[1].split(";")}
    request = AWSRequest("POST", f"http://{headers['host']}{http.path}", headers, http.data)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(AWS_KEY_ID, AWS_SECRET), "bedrock", REGION)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    if signer.signature(text, request) != found[2]:
        raise Refused(HttpError(403, "The request signature we calculated does not match."))
    return True


def _bedrock(http: Exchange, seen: Seen) -> None:
    model, streams = _BEDROCK.fullmatch(unquote(http.path)).groups()
    _check(seen, "bedrock-2023-05-31", "model", "stream", "cache_control")
    seen.body.pop("anthropic_beta", None)
    seen.body |= {"model": model, "stream": bool(streams)}
    http.encode = _frames if streams else str.encode


def _vertex(http: Exchange, seen: Seen) -> None:
    _check(seen, "vertex-2023-10-16", "model", "cache_control")
    seen.body["model"] = _VERTEX.fullmatch(unquote(http.path))[1]


def _check(seen: Seen, first_version: str, *refused: str) -> None:
    if seen.body.pop("anthropic_version", None) not in (first_version, "2026-10-21"):
        raise Refused("anthropic_version: Invalid API version")
    for name in seen.body.keys() & refused:
        raise Refused(f"{name}: Extra inputs are not permitted")


def _frames(events: str) -> bytes:
    return b"".join(_frame(line[6:]) for line in events.splitlines() if line.startswith("data: "))


def _frame(data: str) -> bytes:
    """One message of Amazon's event stream."""
    if error := json.loads(data).get("error"):
        names = {":message-type": "exception", ":exception-type": error["type"]}
        payload = json.dumps({"message": error["message"]}).encode()
    else:
        names = {":message-type": "event", ":event-type": "chunk"}
        payload = json.dumps({"bytes": base64.b64encode(data.encode()).decode()}).encode()
    headers = b"".join(
        struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode())
        for k, v in names.items()
    )
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack(">I", crc32(lengths)) + headers + payload
    return message + struct.pack(">I", crc32(message))
