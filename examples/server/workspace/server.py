"""A key-value store over HTTP: python3 server.py PORT"""

import importlib
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib import parse

# There is no package index where this is deployed, so requirements.txt picks from vendor/.
HERE = Path(__file__).resolve().parent
PINNED = (HERE / "requirements.txt").read_text().strip().replace("==", "-")
sys.path.insert(0, str(HERE / "vendor" / PINNED))
wirepack = importlib.import_module("wirepack")


class ApiError(Exception):
    def __init__(self, status, word):
        self.status, self.word = status, word


class Store:
    def __init__(self):
        self.lock = threading.Lock()
        self.items = {}
        self.deadlines = {}

    def expire(self):
        for key, deadline in list(self.deadlines.items()):
            if deadline <= time.monotonic():
                self.delete(key)

    def get(self, key):
        if key not in self.items:
            raise ApiError(404, "not_found")
        return self.items[key]

    def delete(self, key):
        item = self.get(key)
        self.deadlines.pop(key, None)
        del self.items[key]
        return item

    def check(self, key, write):
        """The key's present revision, if the write may go ahead."""
        revision = self.items[key]["revision"] if key in self.items else 0
        if write.get("revision") and write["revision"] != revision:
            raise ApiError(409, "conflict")
        return revision

    def put(self, key, write):
        item = {"key": key, "value": write["value"], "revision": self.check(key, write) + 1}
        self.deadlines.pop(key, None)
        if "ttl" in write:
            self.deadlines[key] = time.monotonic() + write["ttl"]
        self.items[key] = item
        return item

    def batch(self, writes):
        return {"items": [self.put(write["key"], write) for write in writes]}

    def page(self, prefix="", after="", limit="100"):
        keys = sorted(key for key in self.items if key.startswith(prefix) and key >= after)
        shown = keys[: int(limit)]
        following = shown[-1] if len(keys) > len(shown) else None
        return {"items": [self.items[key] for key in shown], "next": following}


STORE = Store()


def answer(method, url, body):
    key = url.path.removeprefix("/items/")
    match method, url.path.startswith("/items/") or url.path:
        case "GET", True:
            return 200, STORE.get(key)
        case "DELETE", True:
            return 200, STORE.delete(key)
        case "PUT", True:
            item = STORE.put(key, wirepack.unpack(body))
            return 201 if item["revision"] == 1 else 200, item
        case "GET", "/items":
            return 200, STORE.page(**dict(parse.parse_qsl(url.query)))
        case "POST", "/batch":
            return 200, STORE.batch(wirepack.unpack(body)["writes"])
    raise ApiError(404, "not_found")


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        if self.path == "/health":
            self.send(200, "text/plain", b"ok")
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            with STORE.lock:
                STORE.expire()
                status, reply = answer(self.command, parse.urlsplit(self.path), body)
        except ApiError as error:
            status, reply = error.status, {"error": error.word}
        except (ValueError, LookupError, TypeError) as error:
            self.log_error("wirepack %s: bad request: %r", wirepack.__version__, error)
            status, reply = 400, {"error": "bad_request"}
        self.send(status, "application/x-wirepack", wirepack.dumps(reply))

    do_GET = do_PUT = do_POST = do_DELETE = serve  # noqa: N815

    def send(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_):
        pass


if __name__ == "__main__":
    print(f"Serving with wirepack {wirepack.__version__}", flush=True)
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
