"""A whole agent, as a user might write one: `tiny_agent.py FORMAT [resume]`.

Its tools are `bash`, and `helpers`, which gives each of its `tasks` to a sub-agent, all at once.
"""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path

FORMAT = sys.argv[1]
SESSION = Path(os.environ["ORCHESTRATE_STATE"], "session.json")
PROVIDER = "ANTHROPIC" if FORMAT == "messages" else "OPENAI"
PATH = {"messages": "/v1/messages", "responses": "/responses"}.get(FORMAT, "/chat/completions")


def post(body):
    key = os.environ[f"{PROVIDER}_API_KEY"]
    request = urllib.request.Request(
        os.environ[f"{PROVIDER}_BASE_URL"] + PATH,
        json.dumps({"model": "whatever-it-likes", "stream": True} | body).encode(),
        {"authorization": f"Bearer {key}", "x-tiny": "agent"},
    )
    while True:
        try:
            lines = urllib.request.urlopen(request).read().splitlines()
            return [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
        except urllib.error.HTTPError as error:
            print(error.read().decode())
            sys.exit(0)  # as some real ones do
        except HTTPException:
            continue


def messages(history, tools):
    listed = [{"name": name, "input_schema": {"type": "object"}} for name in tools]
    blocks = []
    for event in post({"messages": history, "tools": listed, "max_tokens": 64_000}):
        if event["type"] == "content_block_start":
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            for name in event["delta"].keys() - {"type"}:
                blocks[-1][name] = blocks[-1].get(name, "") + event["delta"][name]
    calls = [block for block in blocks if block["type"] == "tool_use"]
    for call in calls:
        call["input"] = json.loads(call.pop("partial_json"))
    yield {"role": "assistant", "content": blocks}
    for call in calls:
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": use(call["input"])}
        yield {"role": "user", "content": [result]}


def chat(history, tools):
    listed = [{"type": "function", "function": {"name": name}} for name in tools]
    reply = {"role": "assistant", "content": "", "reasoning_content": ""}
    for event in post({"messages": history, "tools": listed}):
        delta = event["choices"][0]["delta"]
        for name in ("content", "reasoning_content"):
            reply[name] += delta.get(name, "")
        for part in delta.get("tool_calls", []):
            if "id" in part:
                part["function"]["arguments"] = ""
                reply.setdefault("tool_calls", []).append(part)
            else:
                reply["tool_calls"][-1]["function"]["arguments"] += part["function"]["arguments"]
    yield from _with_results(reply)


def plain_chat(history, tools):
    """It keeps only the fields of OpenAI's own chat completions, and needs a finish_reason."""
    listed = [{"type": "function", "function": {"name": name}} for name in tools]
    reply = {"role": "assistant", "content": ""}
    choices = [event["choices"][0] for event in post({"messages": history, "tools": listed})]
    assert any(choice["finish_reason"] for choice in choices)
    for delta in (choice["delta"] for choice in choices):
        reply["content"] += delta["content"] if isinstance(delta.get("content"), str) else ""
        for part in delta.get("tool_calls", []):
            if "id" in part:
                function = {"name": part["function"]["name"], "arguments": ""}
                call = {"id": part["id"], "type": "function", "function": function}
                reply.setdefault("tool_calls", []).append(call)
            call["function"]["arguments"] += part["function"].get("arguments", "")
    yield from _with_results(reply)


def _with_results(reply):
    yield reply
    for call in reply.get("tool_calls", []):
        output = use(json.loads(call["function"]["arguments"]))
        yield {"role": "tool", "tool_call_id": call["id"], "content": output}


def responses(history, tools):
    listed = [{"type": "function", "name": name} for name in tools]
    events = post({"input": history, "tools": listed})
    items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    yield from items
    for call in (item for item in items if item["type"] == "function_call"):
        output = use(json.loads(call["arguments"]))
        yield {"type": "function_call_output", "call_id": call["call_id"], "output": output}


def use(arguments):
    if "tasks" in arguments:
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda task: work([], task, ["bash"]), arguments["tasks"]))
        return "The helpers are done."
    ran = subprocess.run(
        arguments["command"], shell=True, capture_output=True, text=True, start_new_session=True
    )
    return ran.stdout + ran.stderr or "(nothing)"


def work(history, prompt, tools):
    history.append({"role": "user", "content": prompt})
    while history[-1].get("role") != "assistant":
        history += list(globals()[FORMAT](history, tools))
        if "helpers" in tools:
            SESSION.write_text(json.dumps(history))


if __name__ == "__main__":
    earlier = json.loads(SESSION.read_text()) if "resume" in sys.argv else []
    work(earlier, Path(os.environ["ORCHESTRATE_PROMPT"]).read_text(), ["bash", "helpers"])
