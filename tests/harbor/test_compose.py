"""A Compose file that has only `main`."""

import textwrap

import pytest

from orchestrator.errors import InputError
from orchestrator.task.load.loader import load_task
from tests.harbor import samples
from tests.harbor.samples import TIMED

COMPOSE = "environment/docker-compose.yaml"
# It only repeats what Harbor does anyway, as the files of its early tasks do.
BOILERPLATE = """
build: {context: "${CONTEXT_DIR}"}
image: ${MAIN_IMAGE_NAME}
network_mode: ${NETWORK_MODE:-bridge}
volumes:
  - ${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}
  - cache:/var/cache
deploy: {resources: {limits: {cpus: "${CPUS}", memory: "${MEMORY}"}}}
stop_grace_period: 0s
"""


def with_main(main):
    return "services:\n  main:\n" + textwrap.indent(main, "    ")


@pytest.fixture
def load(tmp_path):
    def load(main, files=None):
        toml = f'{TIMED}[environment]\ncpus = 2\nenv = {{BOTH = "toml"}}'
        changes = {"task.toml": toml, COMPOSE: with_main(main)} | (files or {})
        return load_task(samples.write(tmp_path, changes), ["model=m"])

    return load


def test_harbors_own_variables_and_log_mounts_change_nothing(load, tmp_path):
    plain = load("")
    built = plain.sandbox.but(build=tmp_path / "environment" / "Dockerfile")
    assert load(BOILERPLATE) == plain.but(sandbox=built)


def test_its_settings_become_the_sandboxs(load, tmp_path):
    task = load("""
environment: [A=1, BOTH=compose, "B=${MINE:-b}", "C=$$HOME/${X:-x}"]
working_dir: /srv/
user: 1000
network_mode: none
mem_limit: 1g
deploy: {resources: {limits: {cpus: 0.5}, reservations: {devices: [{count: 1}]}}}
volumes: ["./question:/data/question:ro"]
healthcheck: {test: [CMD, ping, a b], interval: 500ms, retries: 5}
""")
    sandbox = task.sandbox
    assert sandbox.env == {"A": "1", "BOTH": "toml", "B": "b", "C": "$HOME/x"}
    assert (sandbox.workdir, sandbox.user, task.score.sandbox.user) == ("/srv", "1000", "1000")
    assert (sandbox.network, task.score.sandbox.network) == (False, False)
    assert (sandbox.cpus, sandbox.memory, sandbox.gpus) == (0.5, 1 << 30, 1)
    assert sandbox.mounts == (f"{tmp_path}/environment/question:/data/question:ro",)
    check = sandbox.healthcheck
    assert (check.command, check.interval, check.retries) == ("ping 'a b'", 0.5, 5)


@pytest.mark.parametrize(
    ("main", "words"),
    [
        ("", ("image",)),
        ("command: serve 'a b' $$X", ("image", "serve", "a b", "$X")),
        ("entrypoint: [/start]", ("/start", "sh", "-c", "sleep infinity")),
        ("entrypoint: []\ncommand: [serve, 80]", ("serve", "80")),
    ],
)
def test_entrypoint_and_command_combine_as_in_compose(load, main, words):
    assert load(main).sandbox.entrypoint == words


def test_its_image_is_used_only_where_there_is_nothing_to_build(load, tmp_path):
    assert load("image: other").sandbox.image is None
    (tmp_path / "environment" / "Dockerfile").unlink()
    task = load("image: other", {"environment/Dockerfile": None})
    assert (task.sandbox.image, task.workspace.source) == ("other", None)


def test_a_separate_verifier_has_its_own_and_not_the_agents(load):
    main = "environment: {A: true}\ncpus: 3"
    files = samples.SEPARATE | {"tests/docker-compose.yaml": with_main(main)}
    task = load("command: serve", files)
    scorer = task.sandbox.under(task.score.sandbox)
    assert (scorer.entrypoint, scorer.env["A"], scorer.cpus) == (("image",), "true", 3)


def test_a_file_named_yml_is_not_read_since_harbor_does_not_read_it(load):
    assert load("") == load("", {"environment/docker-compose.yml": "services: {db: {image: x}}"})


@pytest.mark.parametrize(
    ("main", "message"),
    [
        ("privileged: true", "services.main.privileged: such Compose settings are not supported"),
        ("network_mode: host", "network_mode: networks other than"),
        ("volumes: ['../tests:/seen:ro']", "mounts from outside environment/"),
        ("volumes: ['~/data:/data:ro']", "mounts from outside environment/"),
        ("volumes: [{source: ./question, target: /q}]", "mounts that can write"),
        ("build: ..", "contexts outside environment/"),
        ("build: {args: {A: b}}", "build.args: such build settings"),
        ("environment: [TOKEN]", r"--set 'sandbox\.secrets=\[TOKEN\]'"),
        ("environment: {A: 'x${TOKEN}'}", r"\$TOKEN is not read from this machine"),
        ("command: {a: b}", "main.command: this must be a valid list"),
        ("image: [", "not valid YAML"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(load, main, message):
    with pytest.raises(InputError, match=message):
        load(main)


def test_a_sidecar_is_refused_by_name(load):
    with pytest.raises(InputError, match=r"services\.db: sidecars are not supported"):
        load("", {COMPOSE: "services: {main: {}, db: {image: postgres}}"})
