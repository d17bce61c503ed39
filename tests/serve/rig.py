"""A server in this process, and a client that asks it what a page would."""

import re
import threading
from contextlib import contextmanager

import httpx2

from orchestrator.serve.server import WebServer


class Site:
    def __init__(self, server, client):
        self.link, self.port, self.client = server.link, server.port, client
        self.token = server.link.partition("token=")[2]
        self.allowed = {"Authorization": f"Bearer {self.token}"}

    def get(self, path, code=200, **params):
        response = self.client.get(path, params=params or None, headers=self.allowed)
        assert response.status_code == code, response.text
        return response

    def post(self, path, code=200, **fields):
        response = self.client.post(path, json=fields, headers=self.allowed)
        assert response.status_code == code, response.text
        return response.text


def versions(page):
    """Of each part in a page, by its name."""
    return dict(re.findall(r'data-part="(\w+)" data-version="([\w.]+)"', page))


def files_in(folder):
    return {path: path.lstat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


@contextmanager
def serving(runs):
    server = WebServer(runs, 0)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        address = f"http://127.0.0.1:{server.port}"
        with httpx2.Client(base_url=address, trust_env=False, timeout=60) as client:
            yield Site(server, client)
    finally:
        server.stop()
        thread.join()
