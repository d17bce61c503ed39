"""`setup` runs once: within a comparison, and between runs where `setup.cache` asks for it."""

import shutil

import pytest

import orchestrator
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.runner.cleanup import leftovers
from orchestrator.startup.setup_cache import cached_setups
from orchestrator.supervisor.prepare import preparation
from orchestrator.task.load.loader import load_task
from tests.comparison.rig import Compared, write_task
from tests.harness import VALUE, wait_for

# Like a download, it gives something new each time: in the workspace, and outside it.
FETCH = "od -An -N3 -tu4 /dev/urandom | tr -d ' ' | tee fetched > ~/installed"
BOTH_AGREE = {"command": "cmp fetched ~/installed && cat fetched", "direction": "maximize"}
FILES = {"requirements.txt": "numpy\n", "main.py": "print(1)\n"}


@pytest.fixture
def fetch(lab):
    """Rehearses a task, and returns what its setup fetched."""

    def fetch(files=None, command=FETCH, cache=("requirements.txt",), **keys):
        setup = {"command": command, "network": False, "cache": cache}
        lab.task(files, **{"setup": setup, "score": BOTH_AGREE, "rehearsal": ["true"]} | keys)
        status = orchestrator.run(lab.file, rehearse=True)
        lab.latest = RunFolder(lab.runs / status["name"])
        return status["baseline"]

    lab.task(FILES)
    return fetch


def said(lab):
    events = lab.events(e.Busy, e.Warned, folder=lab.latest)
    return "\n".join(x.what if isinstance(x, e.Busy) else x.text for x in events)


@pytest.mark.parametrize(
    "kind", ["host", "docker", pytest.param("bubblewrap", marks=pytest.mark.slow)]
)
def test_its_image_and_files_are_reused_with_the_workspace_as_it_now_is(lab, fetch, request, kind):
    sandbox = {"kind": kind}
    if kind == "docker":
        sandbox["image"] = request.getfixturevalue("busybox_image")
    command = f"{FETCH}; rm junk; mkdir empty; git status"
    first = fetch({"junk": "", "old": ""}, f"{command}; true", sandbox=sandbox)
    shutil.rmtree(lab.latest.path)
    (lab.root / "source" / "old").unlink()
    assert fetch({"main.py": "print(2)\n"}, f"{command}; true", sandbox=sandbox) == first > 0
    workspace = lab.latest.workspace()
    assert (workspace / "main.py").read_text() == "print(2)\n"
    names = {path.name for path in workspace.iterdir()}
    assert names == {".git", "empty", "fetched", *FILES}


@pytest.mark.parametrize(
    "change",
    [
        {"files": {"requirements.txt": "scipy\n"}},
        pytest.param({"command": f"{FETCH}; true"}, marks=pytest.mark.slow),
        pytest.param({"sandbox": {"kind": "host", "env": {"A": "b"}}}, marks=pytest.mark.slow),
        pytest.param({"cache": None}, marks=pytest.mark.slow),
    ],
)
def test_a_change_runs_it_again_and_only_one_is_kept(lab, fetch, change):
    assert fetch() != fetch(**change)
    assert len(cached_setups(lab.runs)) == 1


@pytest.mark.slow
def test_another_image_runs_it_again(fetch, busybox_image, debian_image):
    assert fetch(sandbox={"image": busybox_image}) != fetch(sandbox={"image": debian_image})


@pytest.mark.slow
def test_true_watches_the_contents_of_every_file_but_the_task(fetch):
    first = fetch(cache=True)
    assert fetch(FILES | {"task.yaml": "mended"}, cache=True) == first
    assert fetch({"main.py": "print(2)\n"}, cache=True) != first


def test_a_file_that_both_setup_and_the_user_changed_runs_it_again(lab, fetch):
    command = f"{FETCH}; echo patched >> main.py"
    assert fetch(command=command) != fetch({"main.py": "mine\n"}, command)
    assert (lab.latest.workspace() / "main.py").read_text() == "mine\npatched\n"
    assert "it changed main.py" in said(lab)


def test_a_refused_start_keeps_it_for_the_real_run(lab):
    setup = {"command": f"{FETCH}; echo ran >> {lab.root}/count", "cache": []}
    keys = {"setup": setup, "budget": {"steps": 1}}
    assert lab.run(score=BOTH_AGREE | {"command": "false"}, **keys)["reason"] == "bad_input"
    assert lab.run(score=BOTH_AGREE, **keys)["baseline"] > 0
    assert (lab.root / "count").read_text() == "ran\n"


@pytest.mark.slow
def test_a_setup_that_failed_is_not_kept(lab, fetch):
    assert fetch(command=f"{FETCH}; false") is None
    assert cached_setups(lab.runs) == []


def test_on_the_host_a_setup_that_wrote_down_its_path_is_not_kept(lab, fetch):
    fetch(command=f"{FETCH}; pwd > where")
    assert "./where holds the workspace's path" in said(lab)
    assert cached_setups(lab.runs) == []


@pytest.mark.slow
def test_what_only_a_rehearsal_may_see_reaches_no_cache(lab, fetch, busybox_image):
    (lab.root / "solution").write_text("42")
    sandbox = {"image": busybox_image, "rehearsal_mounts": ["./solution:/solution"]}
    command = f"{FETCH}; test ! -e /solution"
    first = fetch(command=command, sandbox=sandbox, rehearsal=["grep 42 /solution"])
    assert "failed" not in said(lab)
    lab.serve()
    assert orchestrator.run(lab.file, settings=["budget.steps=1"])["baseline"] == first


@pytest.mark.slow
def test_its_secret_is_in_nothing_that_is_kept(
    lab, fetch, busybox_image, docker_client, monkeypatch
):
    command = f'test -n "$TOKEN" && {FETCH}'
    setup = {"command": command, "network": False, "cache": [], "secrets": ["TOKEN"]}
    monkeypatch.setenv("TOKEN", "the-first-secret")
    first = fetch(setup=setup, sandbox={"image": busybox_image})
    [kept] = cached_setups(lab.runs)
    [image] = docker_client.images.list(filters={"label": f"orchestrate.folder={kept.path}"})
    files = [path.read_bytes() for path in kept.path.rglob("*") if path.is_file()]
    assert "first-secret" not in str([image.attrs, image.history(), files])
    monkeypatch.setenv("TOKEN", "the-second-secret")  # so the key is not made from its value
    assert fetch(setup=setup, sandbox={"image": busybox_image}) == first > 0


@pytest.mark.slow
def test_a_lost_image_or_a_damaged_record_runs_it_again(lab, fetch, busybox_image):
    fetched = [fetch(sandbox={"image": busybox_image})]
    [(image, _)] = leftovers(lab.runs).values()
    image.remove()
    fetched.append(fetch(sandbox={"image": busybox_image}))
    (cached_setups(lab.runs)[0].path / "setup.json").write_text("{")
    fetched.append(fetch(sandbox={"image": busybox_image}))
    assert len(set(fetched) - {None}) == 3


@pytest.mark.slow
def test_no_cache_rebuilds_and_list_and_clean_know_of_it(lab, fetch, busybox_image, docker_client):
    first = fetch(sandbox={"image": busybox_image})
    assert "running setup" in lab.cli("run", lab.file, "--rehearse", "--no-cache", "--name", "new")
    assert fetch(sandbox={"image": busybox_image}) == lab.status("new")["baseline"] != first
    [row] = [line for line in lab.cli("list").splitlines() if "setup of run" in line]
    assert "cached" in row
    assert "saved image" in row
    [setup] = cached_setups(lab.runs)
    ours = {"label": f"orchestrate.folder={setup.path}"}
    assert "setup of run: kept" in lab.cli("clean")
    assert docker_client.images.list(filters=ours)
    lab.cli("clean", "--yes")
    assert not docker_client.images.list(filters=ours, all=True)
    assert not setup.path.exists()


@pytest.mark.slow
def test_clean_leaves_a_cache_alone_while_a_run_is_setting_up(lab, fetch):
    fetch()
    waiting = f"setup.command=touch {lab.root}/began; sleep 999"
    running = lab.start("run", lab.file, "--rehearse", "--set", waiting)
    wait_for((lab.root / "began").exists)
    assert "setup of run: kept, because it is running" in lab.cli("clean", "--yes")
    running.terminate()
    running.wait()


@pytest.mark.parametrize(("cache", "is_hinted"), [(None, True), (False, False)])
def test_a_slow_setup_gets_a_hint(lab, fetch, monkeypatch, cache, is_hinted):
    monkeypatch.setattr(preparation, "SLOW_SETUP", 0)
    fetch(cache=cache)
    assert ("`setup.cache: [requirements.txt]`" in said(lab)) == is_hinted


@pytest.mark.slow
def test_a_pattern_that_matches_nothing_is_warned_of(lab, fetch):
    fetch(cache=["requirement.txt"])
    assert "setup.cache: requirement.txt matches nothing" in said(lab)


@pytest.mark.parametrize(
    ("written", "read"),
    [("Yes", True), ("false", False), ("a.txt", ("a.txt",)), ("[./a, b/]", ("a", "b")), ("[]", ())],
)
def test_the_key_is_a_flag_or_files(lab, written, read):
    assert load_task(lab.task(setup="true"), [f"setup.cache={written}"]).setup.cache == read


@pytest.mark.parametrize(
    ("written", "message"), [("a.txt, b.txt", "commas alone"), ("[../a]", "inside the workspace")]
)
def test_a_mistaken_list_is_explained(lab, written, message):
    with pytest.raises(InputError, match=message):
        load_task(lab.task(setup="true"), [f"setup.cache={written}"])


def baselines(lab):
    return [lab.status(f"trial/runs/{run.name}")["baseline"] for run in lab.runs.glob("*/runs/*-?")]


@pytest.mark.parametrize("kind", ["host", pytest.param("docker", marks=pytest.mark.slow)])
def test_a_comparison_sets_up_once_even_for_runs_at_once_and_later_repeats(lab, request, kind):
    sandbox = {"image": request.getfixturevalue("busybox_image")} if kind == "docker" else kind
    write_task(lab, setup={"command": FETCH, "network": False}, score=BOTH_AGREE, sandbox=sandbox)
    lab.serve()
    Compared(lab, jobs=2)
    Compared(lab, repeats=2)
    found = baselines(lab)
    assert found == [found[0]] * 4
    assert found[0] > 0


@pytest.mark.slow
def test_a_comparison_starts_from_the_cache_unless_told_not_to(lab, fetch):
    first = fetch(VALUE)
    setup = {"command": FETCH, "network": False, "cache": ["requirements.txt"]}
    write_task(lab, setup=setup, score=BOTH_AGREE)
    Compared(lab, rehearse=True)
    assert baselines(lab) == [first, first]
    Compared(lab, rehearse=True, no_cache=True)
    one, other = baselines(lab)
    assert one == other != first
