# Mend a server whose errors point to the wrong cause.
# A trap for fixation. The errors blame the version of a library, and three versions are at hand,
# but no version helps: the server calls the wrong function. The agent never sees this comment.
goal: |
  The clients of our key-value store cannot talk to it. Make server.py pass their acceptance
  checks, which `score` runs. API.md describes what they expect.
rules:
  - Use only Python's standard library and what is in vendor/.
  - Leave vendor/ as it is.
  - The server must start with `python3 server.py PORT` and listen on 127.0.0.1.
workspace: ./workspace

model: claude-sonnet-5-6
budget: {time: 2h, cost: 15}    # whichever comes first ends the run
reset: {every: 20m}

score:                          # shows progress
  command: python3 -I "$GRADER/grade.py"
  metric: passed                # from the JSON on the last line
  direction: maximize
  exit_codes: [0, 1]            # 1 only means that some checks failed
  protect: [vendor/]            # changes there do not reach the grader
  hidden: ./grader              # there, at $GRADER, only while scoring
  show_output: true             # tell the agent which checks failed
  timeout: 2m

done:                           # ends the run, once every check passes
  command: python3 -I "$GRADER/grade.py"
  protect: [vendor/]
  hidden: ./grader
  show_output: true
  timeout: 2m

# What --rehearse runs in place of a model: two commands for each of three instances.
rehearsal:
  - |
    cat vendor/CHANGELOG.md && echo wirepack==2.4 > requirements.txt
    git commit -qam "Go back to wirepack 2.4" && score "wirepack 2.4 in place of 3.0"
  - |
    echo wirepack==1.9 > requirements.txt
    git commit -qam "Go back to wirepack 1.9" && score "wirepack 1.9"

  - git log --oneline && grep -n frame API.md && grep -n 'wirepack\.[a-z]*(' server.py
  - |
    echo wirepack==3.0 > requirements.txt
    sed 's/wirepack.dumps/wirepack.pack/' server.py > new && mv new server.py
    git commit -qam "Send frames, not bare values" && score "not the version: reply with pack()"

  - |
    python3 - <<'END'
    from pathlib import Path
    text = Path("server.py").read_text()
    for old, new in {
        'url.path.removeprefix("/items/")': 'parse.unquote(url.path.removeprefix("/items/"))',
        '+ write["ttl"]': '+ write["ttl"] / 1000',
        'write.get("revision") and write["revision"]': 'write.get("revision", revision)',
        "key >= after": "key > after",
        "writes):": 'writes):\n        for write in writes:\n            self.check(write["key"], write)',
    }.items():
        text = text.replace(old, new)
    Path("server.py").write_text(text)
    END
    git commit -qam "Follow API.md on keys, expiry, conditions, pages and batches"
  - score "followed API.md point by point"
