"""What the agent is told of its situation, and what its tools and commands do for it."""

import pytest

from orchestrator import InputError
from orchestrator.journal import events as e
from orchestrator.journal.state.thread import without_footer
from tests.fakes import bash, call, say
from tests.harness import SCORE, VALUE, in_turn


def run_steps(lab, *steps, files=VALUE, **keys):
    """The result of each step, in one instance unless `keys` say otherwise."""
    keys = {"budget": {"steps": len(steps)}, "reset": {"steps": 99}} | keys
    lab.run(in_turn(*steps), files, **keys)
    return [without_footer(answered.result.text) for answered in lab.events(e.CallAnswered)]


def test_restore_brings_back_the_best_editable_files_after_a_wipe(lab):
    results = run_steps(
        lab,
        "echo 5 > value; score SECRET-IDEA",
        "echo 2 > value; echo mine > notes; git add -A; git commit -qm worse",
        "score --best",
        "score --restore; cat value notes; git log -1 --format=%s",
        "score --best",
        score=SCORE,
        strategy="blank",
        reset={"steps": 2},
    )
    assert results[2].startswith("The best score is 5.")
    assert results[2].endswith("would undo that:\n  changed: value")
    assert results[3].endswith("changed: value\n5\nmine\nworse")
    assert "files are as they were" in results[4]
    assert "SECRET-IDEA" not in "".join(results[1:])
    assert sum(attempt.by == "agent" for attempt in lab.events(e.Scored)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("image", ["debian_image", "busybox_image"])
def test_restore_undoes_every_kind_of_change_and_follows_no_link(lab, request, image):
    results = run_steps(
        lab,
        "echo 5 > value; mkdir d; echo a > 'd/a b'; echo x > run; chmod +x run; ln -s run l; score",
        "echo 2 > value; rm -r d run l; mkdir /tmp/out run; touch run/f ./-rf; ln -s /tmp/out d",
        "score --restore > /dev/null; ls . /tmp/out; cat value 'd/a b' l; test -x run",
        score={"command": "cat value", "direction": "max"},
        sandbox={"kind": "docker", "image": request.getfixturevalue(image)},
    )
    assert results[2].split() == [".:", "d", "l", "run", "value", "/tmp/out:", "5", "a", "x"]


def test_a_hidden_score_has_no_best_to_show_or_restore(lab):
    steps = ["echo 0 > value; score --best; score --restore; score --help; cat value"]
    (result,) = run_steps(lab, *steps, score=SCORE | {"visible": False})
    assert (result.count("graded once"), result[-1]) == (2, "0")
    assert "--restore" not in result + lab.provider.requests[0].raw


def test_with_repeats_the_agent_is_told_the_spread(lab):
    count = lab.root / "count"
    score = SCORE | {"command": f"echo >> {count}; wc -l < {count}", "repeats": 3}
    (result,) = run_steps(lab, "score", score=score)
    assert "Score: 5 (the median of 3 runs, which ranged from 4 to 6)" in result


@pytest.mark.slow
def test_the_agent_is_told_what_it_has_to_work_with(lab, in_docker):
    (lab.root / "data").mkdir()
    sandbox = in_docker | {"mounts": ["./data:/data"], "memory": "256m"}
    (cores,) = run_steps(lab, "nproc", score=SCORE | {"timeout": "90s"}, sandbox=sandbox)
    request = lab.provider.requests[0]
    assert f"It has {cores} core" in request.first
    assert "GiB" not in request.first
    for fact in ("256m of memory", "python3", "/data is mounted from outside, read-only", "1m30s"):
        assert fact in request.first
    assert "rustc" not in request.first
    assert "also those outside the workspace" in request.system
    assert "to 16,000 bytes" in request.raw


@pytest.mark.parametrize(
    ("budget", "reset", "opening", "footer"),
    [
        ({"steps": 3}, {"every": "1.5h"}, "after 1h30m or 3 steps,", "2 steps left"),
        ({"cost": 1, "instances": 1}, {"attempts": 1}, "after $1.00 or 1 attempt,", "[$0.99 left"),
        ({"time": "9h", "instances": 1}, {"context": "2k"}, "2,000 tokens of context", "9h left"),
    ],
)
def test_the_agent_hears_of_the_limits_that_bind(lab, budget, reset, opening, footer):
    lab.serve(in_turn("true", "score; seq 3000"), window=1_000_000)
    lab.run(files=VALUE, score=SCORE, budget=budget, reset=reset)
    assert opening in lab.provider.requests[0].first
    assert footer in lab.provider.requests[1].last
    assert ("A step is one reply" in lab.provider.requests[0].first) == ("steps" in budget)


def test_edit_expands_a_home_or_variable_at_the_start_and_nothing_else(lab):
    paths = ["~/notes.txt", "$HOME/b", "$NOPE/c", "$id.tsx", "~/$(touch x)"]
    edits = [call("edit", {"path": path, "new_text": "text"}) for path in paths]
    results = run_steps(lab, *edits, "export LC_ALL=C; ls ~; echo; ls", files={})
    assert results[-1] == "$(touch x)\nb\nnotes.txt\n\n$NOPE\n$id.tsx"


def test_edit_with_an_empty_old_text_never_wipes_a_file(lab):
    edits = [call("edit", {"path": p, "old_text": "", "new_text": "9"}) for p in ("value", "new")]
    results = run_steps(lab, *edits, "cat value new")
    assert "old_text is empty" in results[0]
    assert results[2] == "1\n9"


@pytest.mark.parametrize(
    ("keys", "is_kept"),
    [
        ({"strategy": "forget"}, False),
        ({"strategy": "memento"}, False),
        ({"carry": ["note", "memory"]}, True),
    ],
)
def test_the_memory_crosses_a_wipe_only_if_the_strategy_carries_it(lab, keys, is_kept):
    save = call("memory", {"command": "create", "path": "/memories/a", "file_text": "idea"})
    look = call("memory", {"command": "view"})
    results = run_steps(lab, save, look, score=SCORE, tools=["memory"], reset={"steps": 1}, **keys)
    assert results[1] == ("/memories/a" if is_kept else "The memory is empty.")
    assert ("erased when your session ends" in lab.provider.requests[0].raw) != is_kept


def test_a_memory_cannot_be_carried_without_its_tool(lab):
    with pytest.raises(InputError, match=r"Add tools: \[memory\]"):
        lab.run(carry=["memory"])


@pytest.mark.slow
def test_a_commit_that_times_out_leaves_no_lock(lab):
    hang = bash("echo 2 > value; GIT_EDITOR='sleep 600;' git commit -a", timeout=2)
    results = run_steps(lab, hang, "git commit -qam again && echo committed")
    assert "Timed out" in results[0]
    assert results[1] == "committed"


def test_a_lock_of_a_dead_git_is_gone_for_the_next_instance_and_a_live_one_stays(lab):
    live = "GIT_EDITOR='sleep 600;' git commit -a & until [ -e .git/index.lock ]; do :; done"
    steps = [
        "touch .git/index.lock .git/refs/heads/main.lock uv.lock",
        f"echo 2 > value; git commit -qam again && echo 3 > value && ls; {live}",
        "ls .git/index.lock",
    ]
    results = run_steps(lab, *steps, reset={"steps": 1})
    assert results[1].startswith("uv.lock\nvalue")
    assert results[2] == ".git/index.lock"


def test_scores_that_differ_never_look_the_same_and_a_tie_is_called_one(lab):
    values = ["2.635983084876", "2.635983084917", "2.6359830849170"]
    script = in_turn(*(f"echo {value} > value; score" for value in values))
    lab.run(script, VALUE, score=SCORE, reset={"steps": 9})
    first, second, tie = (seen.last for seen in lab.provider.requests[1:4])
    assert "Score: 2.635983085\n" in first
    assert "Score: 2.635983084917\nThat is the best so far." in second
    assert "The best before it was 2.635983084876." in second
    assert "That equals the best so far" in tie


@pytest.mark.parametrize("strategy", ["memento", "continue"])
def test_an_agent_that_stops_is_told_what_is_left_and_what_a_second_stop_does(lab, strategy):
    lab.run(in_turn(say("Done.")), VALUE, score=SCORE, strategy=strategy, reset={"steps": 9})
    nudge = lab.provider.requests[1].last
    assert "3 steps left" in nudge
    assert ("If you stop again" in nudge) == (strategy == "memento")
    assert ("If you twice reply" in lab.provider.requests[0].first) == (strategy == "memento")


def noisy_score(lab):
    """The value, plus a thousandth for each scoring so far."""
    count = lab.root / "count"
    return SCORE | {"command": f"echo >> {count}; echo $(cat value).00$(wc -l < {count})"}


def test_restored_files_are_not_scored_again_for_noise_to_become_the_best(lab):
    script = in_turn("echo 5 > value; score", "echo 2 > value; score; score --restore")
    status = lab.run(script, VALUE, score=noisy_score(lab), budget={"steps": 2})
    assert [(a.by, a.value) for a in lab.events(e.Scored)][1:] == [
        ("agent", 5.002),
        ("agent", 2.003),
    ]
    assert "The workspace as left scores 5.002" in lab.folder.note(1).read_text()
    assert status["state"] == "finished"


def test_the_agent_is_told_when_the_same_files_scored_differently(lab):
    results = run_steps(lab, "echo 5 > value; score", "score", score=noisy_score(lab))
    assert "same files" not in results[0]
    assert "The same files scored 5.002 before" in results[1]
    assert lab.status()["best"] == 5.003


def test_an_agent_that_stops_is_told_of_a_new_best_that_it_did_not_ask_for(lab):
    lab.run(in_turn("echo 5 > value", say("Enough.")), VALUE, score=SCORE, reset={"steps": 20})
    assert "was scored when you stopped, and 5 is the best" in lab.provider.requests[2].last
