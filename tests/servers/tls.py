"""This machine's Docker behind a TLS port on loopback that asks for a client's certificate."""

import socket
import subprocess
from contextlib import contextmanager, suppress

from tests.harness import wait_for


def make_certificates(folder):
    """An authority, and one certificate from it that serves both the client and the server."""
    folder.mkdir()
    new = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "group:P-256"]
    authority = ["-subj", "/CN=authority", "-keyout", "ca-key.pem", "-out", "ca.pem"]
    signed = ["-subj", "/CN=engine", "-keyout", "key.pem", "-out", "cert.pem", "-CA", "ca.pem"]
    signed += ["-CAkey", "ca-key.pem", "-addext", "subjectAltName=IP:127.0.0.1"]
    for options in (authority, signed):
        subprocess.run([*new, *options], cwd=folder, check=True, capture_output=True)
    return folder


@contextmanager
def tls_server(docker_client, certificates):
    """Yields the variables that point a client at it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    listen = f"OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,cert=cert.pem,key=key.pem,cafile=ca.pem"
    command = ["socat", "-t60", listen, f"UNIX-CONNECT:{docker_client.host.socket_path}"]

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command, cwd=certificates) as process:
        try:
            wait_for(listens)
            yield {
                "DOCKER_HOST": f"tcp://127.0.0.1:{port}",
                "DOCKER_CERT_PATH": str(certificates),
                "DOCKER_TLS_VERIFY": "1",
            }
        finally:
            process.kill()
