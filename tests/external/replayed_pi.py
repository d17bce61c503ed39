"""Stands where `pi` would: reads the files that Pi reads, and replays $RECORDING as Pi sent it."""

import json
import os
import sys
import urllib.request
from pathlib import Path

recording = Path(os.environ["RECORDING"])
prompt = sys.stdin.read()
Path("started.json").write_text(json.dumps({"arguments": sys.argv[1:], "prompt": prompt}))
if "--mode" in sys.argv:
    sys.exit(print(recording.read_text()))

config = json.loads(Path(os.environ["PI_CODING_AGENT_DIR"], "models.json").read_text())
provider = config["providers"][sys.argv[sys.argv.index("--provider") + 1]]
Path("provider.json").write_text(json.dumps(provider))
path = {"anthropic-messages": "/v1/messages?beta=true", "openai-completions": "/chat/completions"}
for line in recording.read_text().replace("dummy-key", provider["apiKey"]).splitlines():
    sent = json.loads(line)
    url = provider["baseUrl"] + path[provider["api"]]
    assert url.endswith(sent["path"])
    headers = {name: text for name, text in sent["headers"].items() if name != "content-length"}
    request = urllib.request.Request(url, json.dumps(sent["body"]).encode(), headers)
    urllib.request.urlopen(request).read()
