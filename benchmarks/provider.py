"""A scripted Anthropic API in a process of its own, which does as little as it can and keeps time.

PUT /NAME takes a script; POST /NAME/v1/messages follows it; GET /NAME/log gives the timings.
"""

import json
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NOTE = "## Strategies\n- Counted.\n## Failures\n- None.\n## Performance\n- Not measured."


@dataclass
class Script:
    command: str  # {n} is the step's number
    steps: int = 10**9
    delay: float = 0
    note_delay: float = 0
    log: list[dict] = field(default_factory=list)
    done: int = 0


scripts: dict[str, Script] = {}


def reply(script: Script, body: bytes) -> tuple[str, dict]:
    if b"under each of exactly these headings" in body[-4000:]:
        return "note", {"type": "text", "text": NOTE}
    if script.done >= script.steps:
        return "end", {"type": "text", "text": "Finished."}
    script.done += 1
    command = script.command.replace("{n}", str(script.done))
    key = "cmd" if b'"cmd"' in body[:6000] + body[-6000:] else "command"
    return "step", {
        "type": "tool_use",
        "id": f"toolu_{script.done}",
        "name": "bash",
        "input": {key: command},
    }


def as_stream(message: dict) -> bytes:
    (block,) = message["content"]
    if block["type"] == "text":
        start = block | {"text": ""}
        delta = {"type": "text_delta", "text": block["text"]}
    else:
        start = block | {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    events = [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self) -> None:
        super().setup()
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def log_message(self, *arguments: object) -> None:
        pass

    def body(self) -> bytes:
        return self.rfile.read(int(self.headers["content-length"]))

    def send(self, data: bytes, kind: str = "application/json") -> None:
        head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(data)}\r\n\r\n"
        self.wfile.write(head.encode() + data)

    def do_PUT(self) -> None:
        scripts[self.path[1:]] = Script(**json.loads(self.body()))
        self.send(b"{}")

    def do_GET(self) -> None:
        script = scripts[self.path.split("/")[1]]
        limits = {"max_input_tokens": 1_000_000, "max_tokens": 128_000}
        self.send(json.dumps(script.log if self.path.endswith("/log") else limits).encode())

    def do_POST(self) -> None:
        body = self.body()
        arrived = time.time()
        if "count_tokens" in self.path:
            self.send(json.dumps({"input_tokens": len(body) // 4}).encode())
            return
        script = scripts[self.path.split("/")[1]]
        kind, block = reply(script, body)
        message = {
            "id": f"msg_{len(script.log)}",
            "type": "message",
            "role": "assistant",
            "model": "claude-sonnet-4-6",
            "content": [block],
            "stop_reason": "tool_use" if kind == "step" else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": len(body) // 4, "output_tokens": 20},
        }
        streamed = b'"stream":true' in body or b'"stream": true' in body
        data = as_stream(message) if streamed else json.dumps(message).encode()
        time.sleep(script.note_delay if kind == "note" else script.delay)
        script.log.append(
            {"kind": kind, "arrived": arrived, "left": time.time(), "bytes": len(body)}
        )
        self.send(data, "text/event-stream" if streamed else "application/json")


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request: object, client_address: object) -> None:
        pass  # a contender that is killed drops its connection


if __name__ == "__main__":
    server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_address[1], flush=True)
    input()
