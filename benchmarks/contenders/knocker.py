"""An outside agent that only times the first byte of each reply. It prints the median, in ms."""

import http.client
import json
import os
import statistics
import time
from urllib.parse import urlsplit

url = urlsplit(os.environ["ANTHROPIC_BASE_URL"])
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
headers["anthropic-version"] = "2023-06-01"
tools = [{"name": "bash", "description": "Run a command.", "input_schema": {"type": "object"}}]
connection, waits = http.client.HTTPConnection(url.netloc), []
messages = [{"role": "user", "content": "Count."}]
for n in range(1, 101):
    body = {"model": "claude-sonnet-5-6", "max_tokens": 1000, "stream": True, "tools": tools}
    data = json.dumps(body | {"messages": messages}).encode()
    time.sleep(0.01)
    began = time.perf_counter()
    connection.request("POST", f"{url.path}/v1/messages", data, headers)
    response = connection.getresponse()
    response.read(1)
    waits.append(time.perf_counter() - began)
    response.read()
    call = {"type": "tool_use", "id": f"toolu_{n}", "name": "bash", "input": {"command": "true"}}
    result = {"type": "tool_result", "tool_use_id": f"toolu_{n}", "content": "x" * 600}
    messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
with open("first-byte-ms", "w") as file:
    print(statistics.median(waits) * 1000, file=file)
