"""What a Harbor folder becomes, and what is refused."""

import json
from pathlib import Path

import pytest

from orchestrator.comparison.plan import build
from orchestrator.errors import InputError
from orchestrator.startup import preflight
from orchestrator.task.importers import harbor_config
from orchestrator.task.load.loader import load_task, to_yaml
from tests import harbor_env
from tests.comparison.rig import request
from tests.harbor import samples
from tests.harbor.samples import OFFLINE, TIMED

LISTING = 'network_mode = "allowlist"\nallowed_hosts = '
HOSTS = ("a.invalid", "*.b.invalid")


@pytest.fixture
def load(tmp_path):
    def load(toml=None, *sets, files=None):
        changes = ({"task.toml": toml} if toml else {}) | (files or {})
        return load_task(samples.write(tmp_path / "sum", changes), ["model=m", *sets])

    return load


def test_the_instruction_is_the_goal_without_its_canary(load):
    task = load()
    assert (task.name, task.goal) == ("sum", "Put the answer in /app/answer.")


def test_limits_come_from_the_task_and_flags_outrank_them(load):
    toml = f"{TIMED}{OFFLINE}cpus = 2\nmemory_mb = 2048\ngpus = 1\n[verifier]\ntimeout_sec = 90"
    task = load(toml)
    assert (task.sandbox.cpus, task.sandbox.memory, task.sandbox.gpus) == (2, 2 << 30, 1)
    assert (task.budget.time, task.score.timeout) == (900, 90)
    assert load(toml, "budget.time=2h").budget.time == 7200


def test_the_older_spellings_are_read(load):
    task = load(f'version = "1.0"\n{TIMED}[environment]\nmemory = "2G"\nallow_internet = false')
    assert (task.sandbox.memory, task.sandbox.network) == (2 << 30, False)


@pytest.mark.parametrize(
    ("toml", "agent", "verifier"),
    [
        ("", True, True),
        (OFFLINE, False, False),
        ('network_mode = "no-network"', False, True),
        (f'{OFFLINE}[verifier]\nnetwork_mode = "public"', False, True),
        ('[verifier.environment]\nnetwork_mode = "no-network"', True, False),
        (f'[environment]\n{LISTING}["A.invalid", "*.b.invalid"]', HOSTS, HOSTS),
        (f'{LISTING}["a.invalid", "*.b.invalid"]\n{OFFLINE}', HOSTS, False),
        ('[verifier]\nnetwork_mode = "allowlist"', True, False),
        (f'{LISTING}["localhost", "127.0.0.0/8", "::1", "192.0.2.0/24"]', ("192.0.2.0/24",), True),
    ],
)
def test_each_phase_has_its_own_network_and_the_default_is_public(load, toml, agent, verifier):
    task = load(TIMED + toml)
    assert (task.sandbox.network, task.score.sandbox.network) == (agent, verifier)


def test_a_missing_model_and_budget_are_asked_for_by_their_flags(tmp_path):
    with pytest.raises(InputError, match=r"(?s)2 problems.*--set model=.*--set budget\.time=1h"):
        load_task(samples.write(tmp_path, {"task.toml": OFFLINE}))


def test_no_variable_is_taken_from_this_machine(load, monkeypatch):
    monkeypatch.setenv("TOKEN", "mine")
    toml = TIMED + '[verifier.env]\nA = "${TOKEN}"\nB = "${TOKEN:-none}"'
    with pytest.raises(InputError, match=r"--set score\.sandbox\.env\.A=VALUE"):
        load(toml)
    assert load(toml, "score.sandbox.env.A=x").score.sandbox.env == {"A": "x", "B": "none"}


def test_a_variable_that_the_user_names_is_a_secret_only_where_it_is_named(load):
    toml = TIMED + '[verifier.env]\nTOKEN = "${TOKEN}"\nB = "${TOKEN:-none}"\nC = "${MINE:-c}"\n'
    with pytest.raises(InputError, match=r"--set 'score\.sandbox\.secrets=\[TOKEN\]'"):
        load(toml)
    task = load(toml, "score.sandbox.secrets=TOKEN")
    scorer = task.sandbox.under(task.score.sandbox)
    assert scorer.secret_variables == {"TOKEN": "TOKEN", "B": "TOKEN"}
    assert (scorer.env["C"], task.sandbox.secret_variables) == ("c", {})
    assert not [warning for warning in preflight.warnings(task) if "sandbox.env" in warning]
    with pytest.raises(InputError, match=r"--set 'sandbox\.secrets=\[TOKEN\]'"):
        load(toml + '[environment.env]\nA = "${TOKEN}"', "score.sandbox.secrets=TOKEN")


def test_mcp_servers_skills_and_a_health_check_become_keys(load):
    task = load(
        f'{TIMED}[environment]\nskills_dir = "/skills"\n'
        '[environment.healthcheck]\ncommand = "ping"\nstart_period_sec = 20\n'
        '[[environment.mcp_servers]]\nname = "my tools"\ntransport = "stdio"\n'
        'command = "python"\nargs = ["-m", "a b"]\n'
        '[[environment.mcp_servers]]\nname = "my.tools"\ntransport = "stdio"\ncommand = "other"'
    )
    assert list(task.mcp) == ["my-tools", "server-2"]
    assert task.mcp["my-tools"].argv == ["python", "-m", "a b"]
    assert task.sandbox.skills_dir == "/skills"
    check = task.sandbox.healthcheck
    assert (check.command, (check.retries - 1) * check.interval) == ("ping", 20 + 2 * 5)


def test_a_comparison_that_began_without_the_entrypoint_goes_on(lab):
    folder = samples.write(lab.root / "sum", samples.SEPARATE)
    earlier = ["sandbox.entrypoint=null", "score.sandbox.entrypoint=null"]
    then = request(lab, tasks=[folder], sets=["model=m", *earlier])
    now = request(lab, tasks=[folder], sets=["model=m"])
    plan = build.resumed_plan(build.wanted_plan(then), build.wanted_plan(now), now)
    assert plan.tasks[0].task().sandbox.entrypoint is None


@pytest.mark.parametrize(
    ("toml", "files", "message"),
    [
        ('[[steps]]\nname = "a"', {}, "steps: multi-step tasks are not supported"),
        ('[environment]\nos = "windows"', {}, "environment.os: Windows"),
        ('[environment.tpu]\ntype = "v4"', {}, "environment.tpu: TPUs"),
        ('[[environment.mcp_servers]]\nname = "a"', {}, "MCP servers at a URL"),
        ('[environment]\nallowed_hosts = ["a.invalid"]', {}, "allowed_hosts: allow-lists without"),
        ('[agent]\nallowed_hosts = ["a.invalid"]', {}, "agent.allowed_hosts: allow-lists without"),
        ('[[verifier.collect]]\ncommand = "true"', {}, "collection hooks"),
        ('schema_version = "2.0"', {}, "other than 1.x"),
        (None, {"trajectory.json": "{}"}, "trajectory.json: conversations"),
        (None, {"environment/Dockerfile": None}, "there is no image"),
        (None, {"tests/test.sh": None}, "there is no tests/test.sh"),
        (None, {"instruction.md": "# canary\n"}, "instruction.md: this is empty"),
        ("[agent", {}, "not valid TOML"),
        ('[agent]\ntimeout_sec = "soon"', {}, "agent.timeout_sec: this must be a valid number"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(load, toml, files, message):
    with pytest.raises(InputError, match=message):
        load(toml, files=files)


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (["strategy=forget"], "needs a score that is visible"),
        (["strategy=fork-and-flush"], "a visible one"),
        (["score.visible=true", "score.in=live"], "could read the tests"),
        (["sandbox.kind=host"], "cannot apply workdir"),
        (["sandbox.workdir=/"], "cannot hold the workspace"),
        (["score.artifacts=[/app]"], "need in: separate"),
        (["score.sandbox.entrypoint=serve"], "need in: separate"),
    ],
)
def test_flags_that_would_make_the_result_unfair_or_wrong_are_refused(load, sets, message):
    with pytest.raises(InputError, match=message):
        load(None, *sets)


@pytest.mark.parametrize("files", [{}, samples.SEPARATE, samples.UNPRIVILEGED, samples.PREBUILT])
def test_the_translation_is_a_task_file_that_loads_alone(load, tmp_path, files):
    task = load(files=files)
    (tmp_path / "task.yaml").write_text(to_yaml(task))
    assert load_task(tmp_path) == task


ASK_HARBOR = """
import json, sys
from harbor.models.task.task import Task
from harbor.models.task.verifier_mode import resolve_task_verifier_mode as mode
for task in map(Task, sys.argv[1:]):
    c = task.config
    print(json.dumps([task.instruction.strip(), c.agent.timeout_sec, c.verifier.timeout_sec,
        c.environment.network_mode.value == "public", mode(c).value == "separate"]))
"""


@pytest.mark.slow
def test_harbor_reads_the_samples_and_its_own_template_as_we_do(tmp_path):
    found = harbor_env.run("import importlib.util as u; print(u.find_spec('harbor').origin)")
    template = tmp_path.joinpath(found.stdout.strip()).parent / "cli" / "template-task"
    names = ("task.toml", "environment/Dockerfile", "tests/test.sh", "solution/solve.sh")
    made = {name: (template / name).read_text() for name in names}
    kinds = [{}, samples.SEPARATE, samples.UNPRIVILEGED, samples.PREBUILT, made]
    folders = [samples.write(tmp_path / str(n), files) for n, files in enumerate(kinds)]
    asked = harbor_env.run(ASK_HARBOR, *folders)
    assert asked.returncode == 0, asked.stderr
    tasks = [load_task(folder, ["model=m"]) for folder in folders]
    assert [json.loads(line) for line in asked.stdout.splitlines()] == [
        [t.goal, t.budget.time, t.score.timeout, t.sandbox.network, t.score.where == "separate"]
        for t in tasks
    ]


LIST_KEYS = """
import json
from harbor.models.task import config as c
tables = (c.TaskConfig, c.EnvironmentConfig, c.AgentConfig, c.VerifierConfig, c.SolutionConfig,
    c.ArtifactConfig)
print(json.dumps([list(table.model_fields) for table in tables]))
"""


@pytest.mark.slow
def test_each_of_harbors_keys_is_read_or_is_listed_in_the_manual_as_ignored():
    ours = ("Config", "Environment", "HarborAgent", "Verifier", "Solution", "Artifact")
    theirs = json.loads(harbor_env.run(LIST_KEYS).stdout)
    unread = {
        key
        for table, keys in zip(ours, theirs, strict=True)
        for key in set(keys) - set(getattr(harbor_config, table).model_fields)
    }
    manual = (Path(__file__).parents[2] / "docs" / "harbor.md").read_text()
    ignored = manual.partition("\nIgnored:")[2].partition("\n\n")[0]
    assert [key for key in unread if f"`{key}`" not in ignored] == []
