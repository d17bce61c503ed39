"""An MCP server of the first protocol, which misbehaves on request. It needs only Python."""

import json
import os
import sys
import time

NAMES = ["count", "where", "hang", "die", "flood", "chatter", "endless", "noisy", "big", "picture"]
NAMES += ["fail", "files.read/all", "x" * 60 + "_end"]
calls = 0


def send(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def misbehave(name):
    if name == "hang":
        time.sleep(3600)
    if name == "die":
        sys.exit("It ran out of memory.")
    while name == "flood":
        print("garbage " * 100)
    while name == "chatter":
        send(method="notifications/message", params={"level": "info", "data": "still here"})
    while name == "endless":
        sys.stdout.write("x" * 65536)
    if name == "noisy":
        sys.stderr.write("a warning\n" * 3_000_000)


def answer(name, arguments):
    global calls
    calls += 1
    misbehave(name)
    if name == "picture":
        return {"type": "image", "mimeType": "image/png", "data": arguments["data"]}
    texts = {
        "count": f"call {calls} in process {os.getpid()}",
        "where": f"{os.getcwd()} {os.environ.get('COLOUR')} {sys.argv[1:]}",
        "big": "".join(f"line {n}\n" for n in range(50_000)),
    }
    return {"type": "text", "text": texts.get(name, f"This is {name}.")}


print("The old server is starting.", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params") or {}
    if "id" not in request:
        continue
    if method == "initialize":
        about = {"serverInfo": {"name": "old", "version": "1"}, "capabilities": {"tools": {}}}
        send(id=request["id"], result={"protocolVersion": "2024-11-05"} | about)
    elif method == "tools/list":
        names = NAMES[5:] if params.get("cursor") else NAMES[:5]
        tools = [{"name": name, "inputSchema": {"type": "object", "anyOf": [{}]}} for name in names]
        more = {} if params.get("cursor") else {"nextCursor": "rest"}
        send(id=request["id"], result={"tools": tools} | more)
    elif method == "tools/call" and params["name"] == "fail":
        send(id=request["id"], error={"code": -32602, "message": "It needs a path."})
    elif method == "tools/call":
        content = answer(params["name"], params.get("arguments"))
        send(id=request["id"], result={"content": [content]})
    else:
        sys.exit(f"It does not know {method}.")
