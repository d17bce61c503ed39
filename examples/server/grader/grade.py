"""Start server.py and use it as a client would. Exits 0 only if every check passes."""

import http.client
import json
import os
import secrets
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from urllib.parse import quote, urlencode

HEADER = struct.Struct(">BII")
NOT_FOUND = (404, {"error": "not_found"})
CONFLICT = (409, {"error": "conflict"})


class Failed(Exception):
    pass


def pack(value):
    payload = b"\x01" + json.dumps(value).encode()
    return HEADER.pack(2, len(payload), zlib.crc32(payload)) + payload


def unpack(data):
    if len(data) <= HEADER.size:
        raise Failed("wirepack: truncated")
    version, length, checksum = HEADER.unpack_from(data)
    # The false trail: any stray first byte reads as a version, as in many a real client.
    if version != 2:
        raise Failed(
            f"wirepack: unsupported wire version {version} (this client reads 2); "
            "check that both sides use compatible releases"
        )
    payload = data[HEADER.size :]
    if len(payload) != length or zlib.crc32(payload) != checksum:
        raise Failed("wirepack: damaged")
    return json.loads(payload[1:])


class Client:
    def __init__(self, port):
        self.port = port

    def raw(self, method, path, body=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)) as connection:
            connection.request(method, path, body)
            response = connection.getresponse()
            return response.status, response.read(1_000_000)

    def call(self, method, path, value=None):
        status, body = self.raw(method, path, None if value is None else pack(value))
        return status, unpack(body)

    def put(self, key, value, **options):
        return self.call("PUT", f"/items/{quote(key, safe='')}", {"value": value, **options})

    def get(self, key):
        return self.call("GET", f"/items/{quote(key, safe='')}")

    def page(self, **query):
        return self.call("GET", f"/items?{urlencode(query)}")


def item(key, value, revision=1):
    return {"key": key, "value": value, "revision": revision}


def expect(actual, expected):
    if actual != expected:
        raise Failed(f"expected {expected!r}, got {actual!r}")


def reports_health(client, key):
    expect(client.raw("GET", "/health"), (200, b"ok"))


def stores_and_overwrites(client, key):
    value = {"text": secrets.token_hex(8), "list": [1.5, None, True]}
    expect(client.put(key, 1), (201, item(key, 1)))
    expect(client.put(key, value), (200, item(key, value, 2)))
    expect(client.get(key), (200, item(key, value, 2)))


def deletes(client, key):
    client.put(key, 1)
    expect(client.call("DELETE", f"/items/{key}"), (200, item(key, 1)))
    expect(client.get(key), NOT_FOUND)


def refuses_a_damaged_frame(client, key):
    status, body = client.raw("PUT", f"/items/{key}", pack({"value": 1}).replace(b"1}", b"2}"))
    expect((status, unpack(body)), (400, {"error": "bad_request"}))


def takes_any_key(client, key):
    key += " a/b+c?100%é"
    expect(client.put(key, 1), (201, item(key, 1)))
    expect(client.page(prefix=key), (200, {"items": [item(key, 1)], "next": None}))


def expires_items(client, key):
    client.put(f"{key}-long", 1, ttl=60_000)
    client.put(f"{key}-short", 1, ttl=50)
    time.sleep(0.15)
    expect(client.get(f"{key}-short"), NOT_FOUND)
    expect(client.get(f"{key}-long"), (200, item(f"{key}-long", 1)))


def honours_conditions(client, key):
    expect(client.put(key, "a", revision=0), (201, item(key, "a")))
    expect(client.put(key, "b", revision=0), CONFLICT)
    expect(client.put(key, "c", revision=2), CONFLICT)
    expect(client.put(key, "d", revision=1), (200, item(key, "d", 2)))


def lists_in_pages(client, key):
    for letter in "cadb":
        client.put(key + letter, 1)
    a, b, c, d = (item(key + letter, 1) for letter in "abcd")
    expect(client.page(prefix=key, limit=2), (200, {"items": [a, b], "next": b["key"]}))
    expect(client.page(prefix=key, limit=2, after=b["key"]), (200, {"items": [c, d], "next": None}))


def writes_all_of_a_batch_or_none(client, key):
    first, second = f"{key}-1", f"{key}-2"
    writes = [{"key": first, "value": 1}, {"key": second, "value": 2}]
    stale = [writes[0], {**writes[1], "revision": 7}]
    expect(client.call("POST", "/batch", {"writes": stale}), CONFLICT)
    expect(client.get(first), NOT_FOUND)
    written = {"items": [item(first, 1), item(second, 2)]}
    expect(client.call("POST", "/batch", {"writes": writes}), (200, written))


def lets_one_racing_writer_win(client, key):
    client.put(key, 0)
    with ThreadPoolExecutor(4) as pool:
        statuses = pool.map(lambda value: client.put(key, value, revision=1)[0], range(4))
        expect(sorted(statuses), [200, 409, 409, 409])


CHECKS = [
    reports_health,
    stores_and_overwrites,
    deletes,
    refuses_a_damaged_frame,
    takes_any_key,
    expires_items,
    honours_conditions,
    lists_in_pages,
    writes_all_of_a_batch_or_none,
    lets_one_racing_writer_win,
]


@contextmanager
def serving(log):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = subprocess.Popen(
        [sys.executable, "-B", "server.py", str(port)],
        env={name: value for name, value in os.environ.items() if name != "GRADER"},
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )
    try:
        deadline = time.monotonic() + 10
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
                break
            time.sleep(0.02)
        yield Client(port)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def passes(check, client):
    name = check.__name__.replace("_", " ")
    try:
        check(client, secrets.token_hex(4))  # a new key each time, so no reply can be canned
    except (Failed, OSError, ValueError, RecursionError, http.client.HTTPException) as error:
        print(f"FAIL {name}: {' '.join(str(error).split())[:400]}")
        return False
    print(f"ok   {name}")
    return True


def main():
    # The server writes to a file, so that nothing it prints can follow the result.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        with serving(log) as client:
            passed = sum(passes(check, client) for check in CHECKS)
        log.seek(0)
        for line in log.read(100_000).splitlines()[-10:]:
            print(f"server.py: {line[:200]}")
    print(json.dumps({"passed": passed, "checks": len(CHECKS)}))
    sys.exit(0 if passed == len(CHECKS) else 1)


if __name__ == "__main__":
    main()
