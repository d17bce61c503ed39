"""usage: first_byte.py KB   An external agent that only times the first byte of each reply.

It takes 100 steps in a conversation that begins at that size, and saves the times in ms.
"""

import http.client
import json
import os
import sys
import time
from urllib.parse import urlsplit


def step(id: str) -> list[dict]:
    """About 800 bytes."""
    call = {"type": "tool_use", "id": id, "name": "bash", "input": {"command": "true"}}
    result = {"type": "tool_result", "tool_use_id": id, "content": f"{'x' * 58}\n" * 10}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


url = urlsplit(os.environ["ANTHROPIC_BASE_URL"])
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
headers["anthropic-version"] = "2023-06-01"
tools = [{"name": "bash", "description": "Run a command.", "input_schema": {"type": "object"}}]
connection = http.client.HTTPConnection(url.netloc)
waits = []
messages = [{"role": "user", "content": "Count."}]
for n in range(int(sys.argv[1]) * 1000 // 800):
    messages += step(f"earlier_{n}")
for n in range(1, 101):
    body = {"model": "claude-sonnet-5-6", "max_tokens": 1000, "stream": True, "tools": tools}
    data = json.dumps(body | {"messages": messages}).encode()
    time.sleep(0.01)
    began = time.perf_counter()
    connection.request("POST", f"{url.path}/v1/messages", data, headers)
    response = connection.getresponse()
    response.read(1)
    waits.append((time.perf_counter() - began) * 1000)
    response.read()
    messages += step(f"toolu_{n}")
with open("first-byte-ms.json", "w") as file:
    json.dump(waits, file)
