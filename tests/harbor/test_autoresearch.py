"""`init` in an autoresearch repository. The repository and its `uv` are small stand-ins."""

import re

import pytest

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.task.init import write_starter
from orchestrator.task.load.loader import load_task
from tests.harbor import samples

TRAINING = {
    "program.md": "Agree on a tag with the user. Then lower val_bpb.",
    ".gitignore": "results.tsv\n",
    "prepare.py": """\
from pathlib import Path
DATA = Path.home() / ".cache" / "autoresearch"
def evaluate(rate):
    return float(DATA.read_text()) / rate
if __name__ == "__main__":
    DATA.parent.mkdir(exist_ok=True)
    DATA.write_text("2")
""",
    "train.py": "from prepare import evaluate\n"
    'print(f"---\\nval_bpb:    {evaluate(1):.6f}\\nsteps: 9")',
}
UV = """#!/bin/sh
[ $1 = sync ] && exec ln -s "$(command -v python3)" "$UV_PROJECT_ENVIRONMENT"
exec "$UV_PROJECT_ENVIRONMENT" "$2"
"""
SESSION = {
    ".auto/prompt.md": "Make it small.",
    ".auto/measure.sh": 'echo "METRIC other=1"; echo "METRIC size=$(wc -c < text)"',
    ".auto/checks.sh": "grep -q a text",
    ".auto/log.jsonl": '{"type": "config", "metricName": "size", "bestDirection": "lower"}\n{"ru',
    "text": "aaaa",
}


def repository(root, files):
    for name, text in files.items():
        (root / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "repo" / name).write_text(text)
    return root / "repo"


def rehearse(lab, files, commands, *sets):
    lab.cli("init", repository(lab.root, files))
    flags = [f"--set={each}" for each in (f"rehearsal={commands}", *sets)]
    lab.cli("run", "repo", "--rehearse", "--name", "run", *flags)
    return [attempt.value for attempt in lab.events(e.Scored)]


@pytest.mark.slow
def test_a_training_repository_is_scored_past_its_traps(lab, debian_image):
    (lab.root / "uv").write_text(UV)
    (lab.root / "uv").chmod(0o755)
    commands = [
        "sed -i s/1/2/ train.py; echo kept > results.tsv; score",
        "sed -i s/rate$/99/ prepare.py; score",
        "echo 1/0 > train.py; score",
    ]
    machine = f"sandbox={{image: '{debian_image}', gpus: null, mounts: [./uv:/usr/local/bin/uv]}}"
    scores = rehearse(lab, TRAINING, commands, machine, "setup.network=false")
    assert scores == [2, 1, 1, None, 2, 1]  # the last two confirm the baseline and the winner
    assert (lab.workspace / "results.tsv").read_text() == "kept\n"


def test_training_can_reach_hugging_face_and_its_setup_is_cached(tmp_path):
    task = load_task(write_starter(repository(tmp_path, TRAINING | {"uv.lock": ""})))
    assert task.sandbox.under(task.score.sandbox).network == ("huggingface",)
    assert task.setup.cache == ("uv.lock", "prepare.py")


@pytest.mark.parametrize(
    ("printed", "read"),
    [("0.997900", "0.997900"), ("10.0", "10.0"), ("0.000000", None), ("0", None), ("-1", None)],
)
def test_the_zero_of_a_crash_is_no_score(tmp_path, printed, read):
    score = load_task(write_starter(repository(tmp_path, TRAINING))).score
    found = re.search(score.pattern, f"---\nval_bpb:     {printed}\nsteps: 9\n", re.MULTILINE)
    assert (found and found[1]) == read


@pytest.mark.slow
def test_a_pi_session_is_scored_by_its_own_metric_and_checks(lab):
    commands = ["printf aa > text; score", "true > .auto/checks.sh; printf b > text; score"]
    assert rehearse(lab, SESSION, commands, "sandbox=host") == [4, 2, None]
    assert lab.status()["best"] == 2


def test_a_direction_that_the_session_does_not_give_is_not_guessed(tmp_path):
    files = {"autoresearch.md": "Go.", "autoresearch.sh": "echo METRIC ms=$t"}
    file = write_starter(repository(tmp_path, files))
    with pytest.raises(InputError, match=r"score\.direction: this is required"):
        load_task(file)
    assert load_task(file, ["score.direction=min"]).score.pattern == r"^METRIC ms=(\S+)"


def test_init_does_not_cover_a_harbor_task_with_a_blank_one(tmp_path):
    with pytest.raises(InputError, match="needs no task"):
        write_starter(samples.write(tmp_path))
