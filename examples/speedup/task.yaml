# Make a log analyser fast without changing its output.
# Gains come in layers: caching, then better algorithms, then parsing in bulk, then more cores.
goal: |
  Make report.py as fast as you can, without changing what it prints.
  Try it with: python3 make_log.py 1000 > sample.log && python3 report.py sample.log

  The score is requests per second, start-up included. The grader makes new logs each time, of
  1,000 requests and then four times as many, up to 256,000, moving on while a log takes you
  under 0.4 seconds. Your best rate counts, and every report must be exactly right.
rules:
  - Keep report.py a single file of Python that uses only the standard library.
  - Work out each report from its log. Do not read or interfere with the grader.
workspace: ./workspace
briefing: python3 --version

model: claude-sonnet-5-6
budget: {time: 6h, cost: 40}    # whichever comes first ends the run
reset: {every: 1.5h}

score:
  command: python3 -I "$GRADER/grade.py"
  direction: maximize
  editable: [report.py]         # changes to any other file do not reach the grader
  hidden: ./grader              # there, at $GRADER, only while scoring
  show_output: true             # tell the agent its timings, or its first wrong line
  timeout: 5m
  confirm: 2                    # timings are noisy, so measure the baseline and the winner again

# What --rehearse runs in place of a model: two commands for each of three instances.
rehearsal:
  - |
    python3 make_log.py 300 1 > sample.log
    python3 -m cProfile -s cumtime report.py sample.log | grep report.py: | head -n 6
  - |
    python3 - <<'END'
    from pathlib import Path
    path = Path("report.py")
    text = path.read_text().replace("ipaddress.ip_", "parse_")
    path.write_text(text.replace("\n\nSESSION_GAP", """
    from functools import cache

    parse_address, parse_network = cache(ipaddress.ip_address), cache(ipaddress.ip_network)

    SESSION_GAP"""))
    END
    git commit -qam "Parse each address once" && score "parse each address and network once"

  - |
    sed 's/datetime.strptime(.*)/datetime.fromisoformat(stamp[:19])/' report.py > new && mv new report.py
    score "read time stamps without their zones" || true  # it is meant to fail
  - |
    git checkout -q report.py && python3 - <<'END'
    from pathlib import Path
    path = Path("report.py")
    text = path.read_text().replace("\ndef find_", "\n@cache\ndef find_")
    text = text.replace("(), routes, networks", "(), tuple(routes), tuple(networks)")
    path.write_text(text.replace("    table = ", """\
        if abs(len(first) - len(second)) > MAX_TYPOS or len(set(first) - set(second)) > MAX_TYPOS:
            return MAX_TYPOS + 1
        table = """))
    END
    git commit -qam "Cache look-ups and prune typos" && score "zones matter; cached and pruned instead"

  - git log --oneline
  - |
    python3 - <<'END'
    from pathlib import Path
    text = Path("report.py").read_text()
    for old, new in {
        "import sys\n": "import sys\nfrom bisect import bisect_left\nfrom collections import Counter\n",
        "{item: items.count(item) for item in items}": "Counter(items)",
        "peaks[client] =": "times = sorted(hit.time for hit in hits)\n        peaks[client] =",
        "len([hit for hit in hits if first.time <= hit.time < first.time + BURST_WINDOW])":
            "bisect_left(times, first + BURST_WINDOW) - i",
        "for first in hits": "for i, first in enumerate(times)",
        'datetime.strptime(stamp, "%Y-%m-%dT%H:%M:%S%z")': "datetime.fromisoformat(stamp)",
    }.items():
        text = text.replace(old, new)
    Path("report.py").write_text(text)
    END
    git commit -qam "Remove two quadratic scans" && score "bisect, Counter and fromisoformat"
