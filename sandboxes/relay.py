"""usage: relay.py PORT...   Runs inside a sandbox. Needs Python 3.6.

It listens on these loopback ports, and carries every connection to the supervisor over its own
standard input and output. It exits when the supervisor is gone. The frames are described in
orchestrator/sandbox/network/tunnels.py, which is the other end.
"""

import errno
import fcntl
import itertools
import os
import queue
import socket
import struct
import sys
import threading
import time
from contextlib import suppress

HEADER = struct.Struct("!BII")
LISTENING, OPEN, DATA, ACK, EOF, CLOSE = range(6)
CHUNK = 1 << 18
WINDOW = 1 << 21
F_SETPIPE_SZ = 1031
TIME_TO_BIND = 3.0
TIME_TO_LINGER = 2.0

connections = {}
numbers = itertools.count(1)
places = threading.Semaphore(256)  # further connections wait for one of these to end
sending = threading.Lock()


def send(kind, number, value=0, data=b""):
    with sending:
        sys.stdout.buffer.write(HEADER.pack(kind, number, value) + data)
        sys.stdout.buffer.flush()


def in_background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class Connection:
    """One client. Each direction has a thread, so that a slow client holds up no other."""

    def __init__(self, client, port):
        self.client = client
        self.port = port
        self.number = next(numbers)
        self.received = queue.Queue()
        self.room = WINDOW
        self.is_closed = False
        self.changed = threading.Condition()

    def receive(self, kind, value, data):
        if kind != ACK:
            self.received.put(data if kind == DATA else None)
        with self.changed:
            self.room += value if kind == ACK else 0
            self.is_closed |= kind == CLOSE
            self.changed.notify()

    def serve(self):
        connections[self.number] = self
        send(OPEN, self.number, self.port)
        try:
            self.client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upload = in_background(self.upload)
            self.download()
            self.client.shutdown(socket.SHUT_WR)
            upload.join(TIME_TO_LINGER)  # to close with data unread would discard the answer
        except (OSError, RuntimeError):  # the client has left, or there is no room for a thread
            self.receive(CLOSE, 0, b"")
            send(CLOSE, self.number)
        finally:
            del connections[self.number]
            with suppress(OSError):
                self.client.shutdown(socket.SHUT_RDWR)
            self.client.close()
            places.release()

    def download(self):
        passed_on = 0
        for data in iter(self.received.get, None):
            self.client.sendall(data)
            passed_on += len(data)
            if passed_on >= WINDOW // 4:
                send(ACK, self.number, passed_on)
                passed_on = 0

    def upload(self):
        with suppress(OSError):
            for data in iter(lambda: self.client.recv(CHUNK), b""):
                with self.changed:
                    while self.room < len(data) and not self.is_closed:
                        self.changed.wait()
                    self.room -= len(data)
                if not self.is_closed:
                    send(DATA, self.number, len(data), data)
        send(EOF, self.number)


def listen(port):
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    deadline = time.monotonic() + TIME_TO_BIND
    while True:
        try:
            listener.bind(("127.0.0.1", port))
            listener.listen(1024)
            return listener
        except OSError as error:  # the relay before this one may still be on its way out
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                sys.exit(f"it cannot listen on port {port}: {error.strerror}")
            time.sleep(0.05)


def accept(listener):
    while True:
        places.acquire()
        try:
            in_background(Connection(listener.accept()[0], listener.getsockname()[1]).serve)
        except (OSError, RuntimeError):  # out of files or threads, for now
            places.release()
            time.sleep(0.1)


def main():
    with suppress(OSError), open("/proc/self/comm", "w") as name:
        name.write("relay")  # agents often run `pkill python`
    with suppress(OSError):
        fcntl.fcntl(0, F_SETPIPE_SZ, 1 << 20)  # fewer, larger reads
    listeners = [listen(int(port)) for port in sys.argv[1:]]
    send(LISTENING, 0, listeners[0].getsockname()[1])
    for listener in listeners:
        in_background(accept, listener)
    read = sys.stdin.buffer.read
    with suppress(struct.error):  # the end of the input
        while True:
            kind, number, value = HEADER.unpack(read(HEADER.size))
            data = read(value) if kind == DATA else b""
            with suppress(KeyError):  # its client has left
                connections[number].receive(kind, value, data)
    os._exit(0)  # without waiting for a thread that holds the output


if __name__ == "__main__":
    main()
