"""`doctor TASK`, against providers that work and providers that are broken in one way each."""

import re
import signal
import subprocess

import psutil
import pytest

from orchestrator.runner.cleanup import leftovers
from orchestrator.runner.doctor import trial
from orchestrator.runner.doctor.checks import examine
from orchestrator.runner.doctor.estimate import estimate_hour
from orchestrator.settings import load_settings
from orchestrator.task.load.loader import load_task
from orchestrator.task.load.presets import presets
from tests.external.rig import installed, python, real, shell, tiny
from tests.external.test_direct import direct  # noqa: F401
from tests.fakes import KEY, Provider, call, http_error, raw_stream, say, stall
from tests.harness import SCORE, VALUE, wait_for
from tests.schedule.rig import Hook

COMMAND = "echo check-15-$$"
PRICE = {"input": 1, "output": 4, "cache_read": 0.1}
WORKING = ("model", "tools", "reasoning", "usage", "caching")


def obliging(seen):
    if not seen.tools:
        return say("ENDING: confident")
    return say(seen.results[-1]) if seen.results else shell(seen, COMMAND)


def then(second):
    return lambda seen: second if seen.turn else obliging(seen)


def doctor(lab, script=obliging, files=None, provider=None, **keys):
    """The level and text of each subject's first line. Also checks that nothing is left behind."""
    lab.serve(script, **provider or {})
    return examined(lab, files, **keys)


def examined(lab, files=None, **keys):
    task = load_task(lab.task(files, **keys))
    results = list(examine(task, (), load_settings(), lambda line: None))
    assert not lab.runs.exists()
    if task.sandbox.kind == "docker":
        assert not leftovers(lab.runs.resolve())
    return {result.subject: f"{result.level} {result.text}" for result in reversed(results)}


def assert_all_work(said):
    assert {subject: said[subject].split()[0] for subject in WORKING} == dict.fromkeys(
        WORKING, "ok"
    )
    assert not [line for line in said.values() if line.startswith(("FAIL", "warn"))]


def test_a_limit_on_attempts_does_not_get_in_the_way(lab):
    assert_all_work(doctor(lab, files=VALUE, score=SCORE, budget={"attempts": 1, "cost": 5}))


def test_a_working_task_takes_two_requests_and_says_what_they_cost(lab, monkeypatch):
    lab.serve(obliging)
    lab.task(VALUE, score=SCORE | {"command": f"touch {lab.root}/scored"}, goal="A secret goal.")
    with Hook() as hook:
        said = lab.cli("doctor", "task.yaml", env={"ORCHESTRATE_WEBHOOK": hook.url})
    assert re.findall(r"^ok +(\w+)", said, re.MULTILINE)[-5:] == list(WORKING)
    assert "claude-sonnet-5-6 answered" in said
    assert re.search(r"one hour: about \$\d+\.\d\d with caching.*\n +This assumes that", said)
    assert "ok    task: valid\nwarn  task: The host sandbox isolates nothing" in said
    assert "--rehearse" in said
    bill = lab.provider.billed
    cost = (2 * bill.input + 4 * bill.cache_write + 0.1 * bill.cache_read + 10 * bill.output) / 1e6
    assert f"took 2 requests and {bill.tokens:,} tokens, and cost ${cost:.4f}" in said
    assert cost < 0.03
    assert "A secret goal" not in lab.provider.requests[0].raw
    assert sorted(path.name for path in lab.root.iterdir()) == ["source", "task.yaml"]
    assert hook.received == []


@pytest.mark.parametrize(
    "keys", [{"model": "qwen"}, tiny("messages"), tiny("chat"), tiny("responses")]
)
def test_other_formats_and_agents_work_too(lab, keys):
    said = doctor(lab, provider={"min_prefix": 128}, **keys)
    if keys == tiny("messages"):  # it asks for no caching
        assert said.pop("caching").startswith("warn 0 of ")
        said["caching"] = "ok"
    assert_all_work(said)
    assert len(lab.provider.requests) == 2


def test_the_requests_have_the_settings_of_a_real_run(lab):
    model = {"name": "claude-sonnet-5-6", "effort": "high", "extra": {"metadata": {"user_id": "a"}}}
    compact = {"context": "50k", "server": True, "drop": "results", "summary": False}
    keys = {"model": model, "tools": ["memory"], "compact": compact}
    assert_all_work(doctor(lab, **keys))
    tried = lab.provider.requests[0].body
    lab.run(obliging, budget={"steps": 1}, carry=[], **keys)
    sent = lab.provider.requests[0].body
    assert tried.keys() == sent.keys()
    assert {key for key in sent if sent[key] != tried[key]} <= {"system", "messages"}


@pytest.mark.slow
@pytest.mark.parametrize("strategy", presets())
def test_every_strategy_takes_the_same_two_requests(lab, strategy):
    keys = {"strategy": strategy, "score": SCORE, "budget": {"time": "6h", "cost": 40}}
    assert_all_work(doctor(lab, files=VALUE, **keys))
    assert len(lab.provider.requests) == 2


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (lambda seen: say("I ran it: check-15-42"), 'called no tool. It said: "I ran it'),
        (lambda seen: call("sh", {"line": COMMAND}), "the call failed: "),
        (lambda seen: call("bash", "{not json"), "the call failed: "),
        (lambda seen: say("Hm", stop="length"), "Raise model.max_tokens"),
        (lambda seen: say("No.", stop="refusal"), "as a refusal"),
        (then(http_error(400, "No thought_signature")), "answered 400: No thought_signature"),
        (then(http_error(402, "Pay up")), "answered 402: Pay up"),
    ],
)
@pytest.mark.parametrize("model", ["claude-sonnet-5-6", "qwen"])
def test_an_exchange_that_breaks_fails_and_shows_nothing_as_working(lab, script, words, model):
    said = doctor(lab, script, model=model)
    assert said["model"].startswith("ok")
    assert said["tools"].startswith("FAIL")
    assert words in said["tools"]
    assert "resume" not in said["tools"]
    assert not said.keys() & {"reasoning", "usage", "caching", "one hour"}
    assert len(lab.provider.requests) <= 3


def test_a_refused_second_request_fails_through_the_gateway_too(lab):
    lab.serve(then(http_error(400, f"No signature {KEY}")))
    lab.task(**tiny("chat"))
    said = lab.cli("doctor", ".", code=2)
    assert re.search(r"FAIL  tools: a command ran, but .* 400: No signature", said)
    assert KEY not in said


def test_a_model_that_never_stops_is_stopped_by_the_cap(lab):
    said = doctor(lab, lambda seen: shell(seen, "true"), budget={"time": "6h"})
    assert said["tools"].startswith("ok")
    assert len(lab.provider.requests) == 3


def test_a_model_that_does_not_see_the_result_gets_a_warning(lab):
    assert doctor(lab, then(say("It printed nothing.")))["tools"].startswith("warn")


def test_an_agent_that_runs_commands_from_text_works(lab):
    agent = """
import json, os, subprocess, sys, urllib.request
history = [{"role": "user", "content": sys.stdin.read()}]
for _ in range(2):
    body = json.dumps({"model": "m", "stream": True, "messages": history}).encode()
    key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    lines = urllib.request.urlopen(urllib.request.Request(url, body, key)).read().splitlines()
    chunks = [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
    text = "".join(c["delta"].get("content") or "" for x in chunks for c in x["choices"])
    history.append({"role": "assistant", "content": text})
    history.append({"role": "user", "content": subprocess.getoutput(text)})
"""
    keys = {"agent": {"command": python("agent.py")}, "model": "qwen"}
    said = doctor(
        lab, lambda seen: say(seen.last if seen.turn else COMMAND), {"agent.py": agent}, **keys
    )
    assert said["tools"].startswith("ok the model called a tool, agent.command ran it")


def test_an_agent_that_cannot_start_fails_with_its_output(lab):
    said = doctor(lab, agent={"command": "echo no such flag; exit 3"})
    assert re.match(r"(?s)FAIL .*exited with code 3.*no such flag", said["start"])
    assert said["the trial"] == "note cost nothing"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (http_error(429, "Slow down", headers={"retry-after": "3600"}), "429: Slow down"),
        (http_error(400, "No function tools here"), "400: No function tools here"),
        pytest.param(http_error(503, "Down"), "503: Down", marks=pytest.mark.slow),
    ],
)
def test_a_provider_that_does_not_answer_is_not_waited_for(lab, answer, words):
    said = doctor(lab, lambda seen: answer, patience="6h")
    assert said["model"].startswith("FAIL")
    assert words in said["model"]
    assert ("retries" in said) == ("400" not in words)
    assert said["the trial"] == "note cost nothing"


def test_a_silent_provider_is_given_up_on(lab, monkeypatch):
    monkeypatch.setattr(trial, "_SECONDS", 1)
    said = doctor(lab, lambda seen: stall())
    assert said["model"].startswith("FAIL Nothing came within 1s")
    assert re.search(r"cost about \$.* is an estimate", said["the trial"])


@pytest.mark.slow
def test_setup_does_not_count_against_the_trials_time(lab, monkeypatch):
    monkeypatch.setattr(trial, "_SECONDS", 8)
    assert_all_work(doctor(lab, setup="sleep 9"))


def test_a_fault_that_passes_is_a_warning(lab):
    faults = [http_error(529, "Overloaded")]
    said = doctor(lab, lambda seen: faults.pop() if faults else obliging(seen))
    assert said["tools"].startswith("ok")
    assert re.match(r"warn 1 request failed on the way.*Overloaded", said["requests"])


def test_a_wrong_key_fails_with_its_remedy(lab):
    model = {"name": "claude-sonnet-5-6", "api_key_env": "HOME"}
    assert re.match(r"FAIL .*Put a valid key in HOME", doctor(lab, model=model)["model"])


def test_the_tasks_own_budget_is_never_passed(lab):
    said = doctor(lab, budget={"cost": 0.001})
    assert re.match(r"FAIL .*cap of \$0.0010", said["start"])
    assert lab.provider.requests == []


def test_a_server_without_usage_is_a_warning_and_says_nothing_of_caching(lab):
    def script(seen):
        function = {"name": "bash", "arguments": f'{{"command": "{COMMAND}"}}'}
        calls = {"tool_calls": [{"index": 0, "id": "a", "function": function}]}
        delta = {"content": seen.last} if seen.turn else calls
        return raw_stream({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]})

    lab.serve(script)
    lab.task(model={"name": "qwen", "price": PRICE})
    said = lab.cli("doctor", ".")
    assert "warn  usage: the server does not report it" in said
    assert "note  caching: cannot be seen" in said
    assert "note  reasoning: none was seen" in said
    assert "and cost about $" in said


@pytest.mark.parametrize(
    ("model", "shortest_cached", "verdict"),
    [
        ({"name": "claude-sonnet-5-6"}, 4096, "ok"),
        ({"name": "qwen", "price": PRICE}, 10**6, "warn 0 of"),
        ({"name": "qwen"}, 4096, "note cannot tell"),
        ({"name": "qwen", "price": PRICE, "context_window": 16_000}, 4096, "note cannot tell"),
        ({"name": "claude-sonnet-5-6", "cache": "off"}, 512, "note 0 of"),
    ],
)
def test_caching_is_judged_only_where_it_could_be_seen(lab, model, shortest_cached, verdict):
    said = doctor(lab, provider={"min_prefix": shortest_cached}, model=model)
    assert said["caching"].startswith(verdict)
    assert ("with caching" in said["one hour"]) == (verdict == "ok")


def test_reasoning_left_in_the_text_is_a_warning(lab):
    first = call("bash", {"command": COMMAND}, text="<think>15</think>")
    said = doctor(lab, lambda seen: obliging(seen) if seen.turn else first, model="qwen")
    assert said["reasoning"].startswith("warn")


@pytest.mark.parametrize(
    ("answer", "key", "verdict"),
    [
        (say("ENDING: confident"), KEY, "ok qwen answered"),
        (say("END", stop="length"), KEY, "warn qwen gave no whole answer"),
        (http_error(400, "Bad effort"), KEY, "FAIL qwen: .*Bad effort"),
        (http_error(404, "No such model"), KEY, "FAIL qwen: .*No such model"),
        (say("Never asked."), "sk-another-0123456789", "FAIL .*valid key"),
    ],
)
def test_a_separate_judge_is_asked_once(lab, answer, key, verdict):
    with Provider(lambda seen: answer, key=key) as judge:
        model = {"name": "qwen", "base_url": f"{judge.url}/v1", "api_key_env": "OPENAI_API_KEY"}
        said = doctor(lab, judge={"model": model})
    assert re.match(verdict, said["judge"])
    assert not said["model"].startswith("FAIL")
    assert len([seen for seen in judge.requests if seen.usage.tokens]) <= 1


def test_hidden_graders_stay_out_of_the_trial(lab):
    files = VALUE | {"one/secret": "", "two/secret": ""}
    done = {"command": "false", "hidden": "source/two"}
    keys = {"score": SCORE | {"hidden": "source/one"}, "done": done}
    said = doctor(lab, lambda seen: shell(seen, "ls"), files, **keys)
    assert said["tools"].startswith("ok")
    assert lab.provider.requests[1].results[0].splitlines()[0] == "value"


def test_a_failed_setup_is_shown_before_any_spending(lab):
    said = doctor(lab, setup="echo no such package; false")
    assert re.match(r"(?s)FAIL setup failed.*no such package", said["start"])
    assert lab.provider.requests == []


def test_the_model_is_not_tried_with_an_invalid_task(lab):
    said = doctor(lab, model="qwen", budget={"cost": 5})
    assert said["task"].startswith("FAIL No price is known")
    assert said["model"].startswith("note not tried")
    assert lab.provider.requests == []


@pytest.mark.parametrize(
    "keys",
    [
        {"reset": {"steps": 2}},
        {"reset": {"every": "40s"}},
        {"reset": {"context": 2500}},
        {"reset": {"enabled": False}, "compact": {"steps": 2}},
    ],
)
def test_the_hour_is_priced_by_the_tasks_own_resets(lab, keys):
    model = {"name": "qwen", "price": {"input": 10, "output": 40, "cache_read": 1}}
    task = load_task(lab.task(model=model, budget={"cost": 13.5}, **keys))
    # 90 threads, each with requests of 1,000 and 2,500 tokens and two replies of 500.
    plain = 90 * (3500 * 10 + 1000 * 40) / 1e6
    cached = 90 * (2500 * 10 + 1000 * 1 + 1000 * 40) / 1e6
    assert estimate_hour(task, 1000, None, is_cached=False).text.startswith(
        f"about ${plain:.2f} without caching, so a budget of $13.50 lasts about 2h. "
        f"With caching it would be ${cached:.2f}."
    )
    assert estimate_hour(task, 1000, None, is_cached=True).text.startswith(f"about ${cached:.2f}")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_real_agent_that_setup_installs_works(lab, debian_image, name):
    keys = real(name, debian_image)
    keys["sandbox"]["mounts"] = [f"{installed(name)}:/opt/agent"]
    setup = {"command": "ln -s /opt/agent/* /usr/local/sbin/", "network": False}
    assert_all_work(doctor(lab, setup=setup, **keys))
    assert len(lab.provider.requests) == 2


@pytest.mark.slow
def test_a_login_is_tried_through_its_agent_and_the_key_through_a_judge(lab, direct):  # noqa: F811
    lab.serve(obliging)
    said = examined(lab, **direct())
    assert said["tools"].startswith("ok")
    assert said["judge"].startswith("ok")
    assert said["the trial"].startswith("note took 3 requests")


@pytest.mark.slow
def test_a_failure_leaves_no_container_or_image(lab, in_docker):
    setup = {"command": "touch /installed", "network": False}
    said = doctor(lab, then(http_error(402)), sandbox=in_docker, setup=setup)
    assert said["docker"].startswith("ok a command ran")
    assert said["tools"].startswith("FAIL")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("moment", ["setup", "request"])
@pytest.mark.parametrize("kind", ["host", "docker"])
def test_an_interruption_leaves_nothing_behind(lab, in_docker, kind, moment, number):
    job = "setsid nohup sleep 86399 >/dev/null 2>&1 &"
    provider = lab.serve(lambda seen: stall() if seen.turn else shell(seen, job))
    command = "touch begun; sleep 86399" if moment == "setup" else "true"
    setup = {"command": command, "network": kind == "host"}
    lab.task(sandbox=in_docker if kind == "docker" else "host", setup=setup)
    process = lab.start("doctor", ".", stderr=subprocess.STDOUT)
    wait_for(lambda: provider.requests[1:] or list(lab.runs.glob("doctor-*/workspace/begun")))
    process.send_signal(number)
    said = process.communicate(timeout=100)[0]
    assert process.returncode == 130, said
    assert "note  the trial: " in said
    assert not lab.runs.exists()
    assert not leftovers(lab.runs.resolve())
    assert not [p for p in psutil.process_iter(["cwd"]) if str(lab.runs) in (p.info["cwd"] or "")]
