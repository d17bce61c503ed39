"""The least that could do the job: the Anthropic SDK, a local shell and a synced log."""

import json
import os
import subprocess

import anthropic

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [{"name": "bash", "description": "Run a command.", "input_schema": SCHEMA}]

client = anthropic.Anthropic()
messages = [{"role": "user", "content": "Count."}]
with open("log.jsonl", "a") as log:
    while True:
        reply = client.messages.create(
            model="claude-sonnet-4-6", max_tokens=8000, tools=TOOLS, messages=messages
        )
        if reply.stop_reason != "tool_use":
            break
        (call,) = reply.content
        output = subprocess.run(
            ["bash", "-c", call.input["command"]], capture_output=True, text=True
        )
        result = {"type": "tool_result", "tool_use_id": call.id, "content": output.stdout}
        step = [
            {"role": "assistant", "content": [call.to_dict()]},
            {"role": "user", "content": [result]},
        ]
        messages += step
        print(json.dumps(step), file=log, flush=True)
        os.fsync(log.fileno())
