"""The part of the surface that shows only in use. Each probe uses a lab, and yields lines."""

import json
import re
import signal
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

import jinja2
import jinja2.defaults

from tests.fakes import bash, say
from tests.harness import SCORE, VALUE, in_turn, note, wait_for, working
from tests.released.archives import printed, unpack

PROMPTS = ("system", "first", "instance", "note")
# Those that the shipped prompts use, and so a user's copy of one.
ATTRIBUTES = {
    "score": ("artifacts", "command", "direction", "editable", "is_secret", "protect", "where"),
    "done": ("command", "hidden"),
}
# The rest come from the machine or its shell, or are how git is configured.
OUR_VARIABLES = re.compile(
    r"(ORCHESTRATE|ANTHROPIC|OPENAI)_\w+|WORKSPACE|GRADER|HOME|TERM|NO_COLOR|PAGER"
    r"|GIT_EDITOR|GIT_TERMINAL_PROMPT|DEBIAN_FRONTEND"
)
# The keys of these maps are data.
OPEN_MAPS = (
    "endings",
    "not_measured",
    "arms.prompts",
    "sittings.prompts",
    "parameters",
    "arguments",
)


def keys(path, data):
    if isinstance(data, list):
        for item in data:
            yield from keys(path, item)
    elif isinstance(data, dict) and not path.endswith(OPEN_MAPS):
        for key, value in data.items():
            yield f"{path}.{key}"
            yield from keys(f"{path}.{key}", value)


def columns(prefix, file):
    """With their places, since scripts read them by place too."""
    header = file.read_text().splitlines()[0]
    for place, name in enumerate(header.split(","), 1):
        yield f"{prefix} {file.name} {place:02} {name}"


def distant_cron():
    """A start that is months away, in either direction."""
    day = datetime.now(UTC) + timedelta(days=180)
    return f"0 0 15 {day.month} *"


def prompts(lab):
    offers = {name: [] for name in PROMPTS}

    @jinja2.pass_context
    def look(context, name):
        offers[name].append({*_offered(context, name)})
        return f"<own>{name}</own>"

    for name in PROMPTS:
        (lab.root / f"{name}.j2").write_text(f"{{{{ look({name!r}) }}}}")
    with mock.patch.dict(jinja2.defaults.DEFAULT_NAMESPACE, look=look):
        lab.run(
            lambda seen: note() if "<own>note</own>" in seen.last else bash("true"),
            VALUE,
            score=SCORE,
            done="false",
            budget={"steps": 2},
            reset={"steps": 1},
            prompts={name: f"{name}.j2" for name in PROMPTS},
        )
    # A prompt is rendered when the task is checked, and again in use. It must work each time.
    for name in PROMPTS:
        yield from set.intersection(*offers[name])


def _offered(context, prompt):
    jinja = context.environment
    values = context.get_all()
    for name in values.keys() - jinja.globals.keys():
        yield f"prompt {prompt} uses {name}"
        found = [x for x in ATTRIBUTES.get(name, ()) if hasattr(values[name], x)]
        yield from (f"prompt {prompt} uses {name}.{x}" for x in found)
    for file in jinja.list_templates():
        yield f"prompt file {file}"
        if file.removesuffix(".j2") in PROMPTS:
            continue  # these names now mean the probe's own files
        try:
            jinja.get_template(file).render(values)
        except jinja2.UndefinedError:
            continue
        yield f"prompt {prompt} includes {file}"


def task_as_json(lab):
    """Every section is present, since one that is null shows no keys."""
    model = {"name": "claude-sonnet-5-6", "price": {"input": 1, "output": 2}}
    signals = [{"name": "repetition", "threshold": 6}]
    lab.task(
        VALUE,
        model=model,
        setup="true",
        sandbox={"kind": "docker"},
        score=SCORE | {"sandbox": {"user": "nobody"}},
        done="false",
        judge={"model": model},
        fork={"lanes": 2, "instances": 1},
        reset={"steps": 2, "signals": signals},
        compact={"signals": signals},
        schedule={"cron": "0 22 * * *"},
    )
    yield from keys("checked task", printed(lab, "check", lab.file))
    lab.task(agent={"command": "./agent", "resume": "./agent again"})
    yield from keys("checked task", printed(lab, "check", lab.file))


def run_as_data(lab):
    unpack(lab, "finished")
    yield from keys("output status", printed(lab, "status", "run"))
    yield from keys("output list", printed(lab, "list"))
    yield from keys("output diagnose", printed(lab, "diagnose", "run"))
    lab.cli("export", "run", "--csv", "tables", "--atif", "atif")
    for file in (lab.root / "tables").iterdir():
        yield from columns("output", file)
    trajectory = json.loads((lab.root / "atif" / "trajectory.json").read_text())
    yield from keys("output trajectory.json", trajectory)


def comparison_as_data(lab):
    values = iter([2, 3, 5, 8])

    def step(seen):
        if seen.tools:
            return bash(f"echo {next(values)} > value")
        return say("ENDING: confident")

    lab.serve(working(step))
    judge = {"outcome": True, "votes": 1}  # or `rot` would be empty
    lab.task(VALUE, score=SCORE, budget={"steps": 1}, judge=judge)
    data = printed(lab, "compare", lab.file, "--name", "trial", "--repeats", "2")
    folder = lab.runs / "trial"
    yield from keys("compared --json", data)
    yield from keys("compared results.json", json.loads((folder / "results.json").read_text()))
    yield from columns("compared", folder / "results.csv")


@contextmanager
def _webhook():
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield {"ORCHESTRATE_WEBHOOK": f"http://127.0.0.1:{server.server_port}/"}, posts
        finally:
            server.shutdown()


def webhook(lab):
    lab.serve()
    lab.task(budget={"steps": 1}, schedule={"cron": distant_cron()})
    with _webhook() as (env, posts):
        lab.cli("run", lab.file, env=env)
        scheduler = lab.start("schedule", lab.file, "missing.yaml", env=env)
        wait_for(lambda: len(posts) == 2)
        scheduler.send_signal(signal.SIGINT)
        scheduler.wait(60)
    for post in posts:
        yield from keys(f"webhook {post['event']}", post)


def variables(lab):
    (lab.root / "grader").mkdir()

    def record(who):
        return f"env > {lab.root}/{who}.env"

    lab.run(
        in_turn(record("agent")),
        setup=record("setup"),
        briefing=record("briefing"),
        score={"command": f"{record('score')}; echo 1", "direction": "max", "hidden": "grader"},
        done={"command": f"{record('done')}; false", "hidden": "grader"},
        budget={"steps": 1},
    )
    for api in ("anthropic", "openai"):
        model = {"name": "claude-sonnet-5-6", "api": api, "context_window": "200k"}
        # It asks no model, so its run fails, with the variables recorded.
        lab.run(name=api, model=model, agent={"command": record(f"outside-{api}")})
    for file in lab.root.glob("*.env"):
        names = [line.partition("=")[0] for line in file.read_text().splitlines()]
        yield from (f"sandbox {file.stem} ${x}" for x in names if OUR_VARIABLES.fullmatch(x))


# By the first word of their lines.
PROBES = {
    "prompt": prompts,
    "checked": task_as_json,
    "output": run_as_data,
    "compared": comparison_as_data,
    "webhook": webhook,
    "sandbox": variables,
}
