"""A web server on loopback, and a resolver that knows only the names of these tests."""

import hashlib
import json
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

ADDRESS = "127.0.0.2"  # unlike 127.0.0.1, programs ask the proxy for it


class Handler(SimpleHTTPRequestHandler):
    """Serves files. A POST is answered with its path, its headers and its body's hash."""

    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(OSError):  # clients leave on purpose
            super().handle()

    def do_GET(self):
        self.server.paths.append(self.path)
        if self.path != "/endless":
            return super().do_GET()
        self.send_response(200)
        self.end_headers()
        try:
            while True:
                self.wfile.write(bytes(1 << 16))
                self.server.sent += 1 << 16
        finally:
            self.server.client_left.set()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        seen = {"path": self.path, "headers": dict(self.headers)}
        data = json.dumps(seen | {"hash": hashlib.sha256(body).hexdigest()}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format, *args):
        pass


class Site(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, folder, address):
        super().__init__((address, 0), partial(Handler, directory=folder))
        self.folder = folder
        self.port = self.server_port
        self.listed = f"{address}:{self.port}"
        self.paths = []
        self.sent = 0
        self.client_left = threading.Event()

    def server_bind(self):
        self.socket.bind(self.server_address)  # the usual one looks the address up
        self.server_port = self.socket.getsockname()[1]


@contextmanager
def serving(folder, address=ADDRESS, certificate=None):
    folder.mkdir(exist_ok=True)
    (folder / "hello").write_text("hello\n")
    with Site(folder, address) as site:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            site.socket = context.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()


def make_certificate(path, name):
    """A key and a certificate in one file, which is its own authority."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "-"]
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    made = subprocess.run(
        ["openssl", "req", "-x509", *key, *names], capture_output=True, check=True
    )
    path.write_bytes(made.stdout)
    return path


class Resolver:
    """Stands in for the machine's. `asked` has every name that was looked up."""

    def __init__(self, monkeypatch):
        self.names = {"files.test": [ADDRESS], "cdn.files.test": [ADDRESS]}
        self.asked = []
        self._real = socket.getaddrinfo
        monkeypatch.setattr(socket, "getaddrinfo", self._look_up)

    def _look_up(self, host, port, *arguments, **options):
        if host == "127.0.0.1":  # the fake provider
            return self._real(host, port, *arguments, **options)
        self.asked.append(host)
        if host not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(0, socket.SOCK_STREAM, 0, "", (address, port)) for address in self.names[host]]


def fetch(url):
    """A command that prints what is at a URL. The default image has no curl."""
    code = "import sys, urllib.request as r; sys.stdout.buffer.write(r.urlopen(sys.argv[1]).read())"
    return f"python3 -c '{code}' {url}"
