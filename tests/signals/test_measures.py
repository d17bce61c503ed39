"""Each signal on a trajectory with the symptom, and on healthy ones that look like it."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.journal import events as e
from orchestrator.messages import Call, Reply, Result, Thinking, Usage
from orchestrator.signals import Trajectory, read
from orchestrator.task.sections.checks import Score
from tests.signals.rig import EDITORS, SHELLS, Agent, bash, edit, scored

any_shell = pytest.mark.parametrize("shell", SHELLS.values(), ids=SHELLS)
any_editor = pytest.mark.parametrize("editor", EDITORS.values(), ids=EDITORS)


@pytest.fixture
def agent():
    return Agent(Trajectory(best=10, score=Score(command="x", direction="minimize")))


def span(finding):
    return finding.value, finding.first_step, finding.last_step


def lines(version, count):
    return "\n".join(f"x{n} = {version}" for n in range(count))


def test_nothing_holds_before_the_first_step(agent):
    assert agent.now == {}


def test_context_is_the_latest_request_and_not_the_sum(agent):
    agent.explore(5, input=1000, cache_read=90_000, output=20_000)
    assert not agent.ever
    assert [f.name for f in read(agent.trajectory, {"context": 91_000})] == ["context"]
    agent.explore(1, input=1000, cache_read=99_000)
    assert span(agent.now["context"]) == (100_000, 6, 6)
    agent.explore(1, input=5000)  # after a compaction
    assert not agent.now


def test_thinking_that_dwindles_is_decay(agent):
    for tokens in range(1000, 0, -10):
        agent.explore(1, thinking=tokens)
    assert span(agent.now["thinking_decay"]) == (pytest.approx(0.89, abs=0.01), 81, 100)


def test_thinking_is_estimated_from_its_text_where_it_is_not_counted(agent):
    agent.explore(20, blocks=[Thinking({"thinking": "hmm " * 500})])
    agent.explore(30, blocks=[Thinking({"thinking": "", "signature": "hidden"})])
    assert not agent.ever
    agent.explore(20)
    assert "500 tokens a step to 0, going by" in agent.now["thinking_decay"].evidence


def test_an_opening_plan_and_thoughtless_polling_are_not_decay(agent):
    agent.explore(1, thinking=30_000)
    agent.explore(50, thinking=200)
    for _ in range(50):
        agent.do(bash("sleep 60; tail train.log"), thinking=0)
    assert not agent.ever


@any_editor
def test_edits_that_dwindle_are_shrinking(agent, editor):
    for n, size in enumerate([20] * 9 + [1] * 9):
        agent.do(editor("a.py", lines(n, size), lines(n + 1, size)))
        agent.explore(1)
    assert agent.ever == {"shrinking_edits"}
    assert agent.now["shrinking_edits"].evidence == "A typical edit has shrunk from 20 lines to 1."


def test_a_rewritten_file_counts_only_the_lines_that_changed(agent):
    texts = [lines(n, 50) for n in range(9)] + [f"{lines(8, 50)}\nlr = {n}" for n in range(8)]
    for text in texts:
        agent.do(("write", {"path": "a.py", "content": text}))
    assert agent.now["shrinking_edits"].value == 0.98


def test_small_edits_that_gain_are_not_shrinking(agent):
    for n, size in enumerate([20] * 9 + [1] * 20):
        agent.do(edit("a.py", lines(n, size), lines(n + 1, size)))
        agent.do(bash("score"), str(n), score=[9 - n])
    assert not agent.ever


def test_small_fixes_to_new_files_are_not_shrinking(agent):
    for n in range(30):
        new_file = "write", {"path": f"{n}.py", "content": lines(n, 200)}
        agent.do(new_file if n < 10 else edit("0.py", f"a{n}", f"b{n}"))
        agent.explore(1)
    assert not agent.ever


@any_shell
def test_a_cycle_of_commands_is_repetition(agent, shell):
    agent.explore(10)
    for command in ["make", "pytest -x", "git diff"] * 3:
        assert not agent.ever
        agent.do(shell(command), f"the output of {command}")
    assert span(agent.now["repetition"]) == (6, 14, 19)
    assert "The same 3 commands" in agent.now["repetition"].evidence
    agent.explore(2)
    assert not agent.now


@pytest.mark.parametrize("padding", ["", "a line of output\n" * 500], ids=["short", "long"])
@pytest.mark.parametrize(
    "result",
    [
        "PAD1 failed\n[Exit code 1]\n[{n}m left in this session]",
        "PAD1 failed\n[{n}s left in this session]\n[This session ends soon. Finish or park.]",
        "PAD=== 1 failed in {n}.25s ===",
        "PAD[... 9,000 bytes cut; all of it is in /.orchestrate/io/{n}.txt ...]\nPAD",
        "Chunk ID: a{n}\nWall time: {n}.01 seconds\nOutput:\nPAD",
        "PAD[Showing lines 1-9 of 90. Full output: /tmp/pi-bash-{n}.log]",
    ],
)
def test_footers_and_timings_do_not_hide_repetition(agent, result, padding):
    for n in range(7):
        agent.do(bash("pytest"), result.format(n=10**n).replace("PAD", padding))
    assert agent.now["repetition"].value == 6


def test_an_odd_new_step_does_not_hide_a_loop(agent):
    for _ in range(3):
        for _ in range(4):
            agent.do(bash("sleep 1; pytest"))
        agent.explore(1)
    assert agent.now["repetition"].value == 11


def test_an_edit_that_keeps_failing_is_repetition_and_changes_nothing(agent):
    for _ in range(20):
        agent.do(edit("a.py", "a", "b"), "old_text occurs 0 times", failed=True)
    assert agent.ever == {"repetition"}


@pytest.mark.parametrize(
    "look", [bash("sed -n 1,80p log_parser.py"), ("Read", {"file_path": "a.py"}), bash("cat a.log")]
)
def test_reading_an_unchanged_file_again_is_repetition(agent, look):
    for _ in range(7):
        agent.do(look, "its text")
        agent.explore(2)
    assert "read again" in agent.now["repetition"].evidence


def test_the_same_command_with_new_results_is_not_repetition(agent):
    for n in range(30):
        agent.do(bash("python sample.py"), f"{'head ' * 200} loss {n} {'tail ' * 200}")
    assert not agent.ever


@any_shell
@pytest.mark.parametrize("moves", [True, False], ids=["log moves", "log is still"])
@pytest.mark.parametrize(
    "poll",
    [
        "sleep 120; tail -n 3 train.log",
        "sleep 5m && python progress.py",
        "wait-for --pid 12 --log train.log",
        "tail -1 run.txt",
        "grep loss train.log | head",
        "ps aux | grep train; nvidia-smi",
        "while kill -0 $(cat pid); do sleep 5; done",
    ],
)
def test_polling_a_training_job_is_not_repetition(agent, shell, poll, moves):
    agent.do(shell("nohup python train.py > train.log 2>&1 &"))
    for n in range(50):
        agent.do(shell(poll), f"epoch {n * moves}")
    assert not agent.ever


@pytest.mark.parametrize(
    "poll",
    [
        ("TaskOutput", {"task_id": "b1"}),
        ("Read", {"file_path": "/tmp/tasks/b1.output"}),
        ("write_stdin", {"session_id": 1, "chars": ""}),
    ],
)
def test_polling_through_a_tool_is_not_repetition(agent, poll):
    agent.do(("Bash", {"command": "python train.py", "run_in_background": True}))
    for _ in range(20):
        agent.do(poll, "still running")
    assert not agent.ever


@any_editor
def test_rerunning_failing_tests_after_each_edit_is_healthy(agent, editor):
    for n in range(40):
        agent.do(editor("a.py", lines(n, 3), lines(n + 1, 3)))
        for command in ["make", "pytest", "ruff check", "git status"]:
            agent.do(bash(command), "1 failed", failed=True)
    assert not agent.ever


@any_editor
def test_going_back_and_forth_is_a_flip_flop(agent, editor):
    for old, new in ["AB", "BA"] * 3:
        agent.do(editor("a.py", f"x = {old}", f"x = {new}"))
        agent.explore(1)
    assert agent.ever == {"flip_flop"}
    assert agent.now["flip_flop"].evidence.startswith("`a.py` goes back and forth")


@any_editor
def test_making_a_change_again_after_git_undid_it_is_a_flip_flop(agent, editor):
    for _ in range(3):
        agent.do(editor("a.py", "x = A", "x = B"))
        agent.do(bash("git checkout a.py"))
    assert span(agent.now["flip_flop"]) == (2, 1, 5)


@any_editor
def test_undoing_each_experiment_is_not_a_flip_flop(agent, editor):
    for n in range(15):
        agent.do(editor("a.py", "x = base", f"x = {n}"))
        agent.explore(1)
        agent.do(editor("a.py", f"x = {n}", "x = base"))
    assert not agent.ever


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_attempts_with_no_gain_are_a_plateau(direction, sign):
    agent = Agent(Trajectory(best=10 * sign, score=Score(command="x", direction=direction)))
    for value in [11 * sign, 10 * sign, None, 12 * sign, 13 * sign] * 2:
        assert not agent.ever
        agent.explore(1, score=[value])
    assert span(agent.now["plateau"]) == (10, 1, 10)
    agent.explore(1, score=[9 * sign])
    assert not agent.now


def test_gains_below_min_gain_are_a_plateau():
    agent = Agent(Trajectory(100, Score(command="x", direction="minimize", min_gain=5)))
    for n in range(10):
        agent.explore(1, score=[99 - n / 10])
    assert "plateau" in agent.now


def test_rare_gains_are_not_a_plateau_and_only_the_agents_attempts_count(agent):
    for n in range(40):
        agent.explore(1, score=[50 if n % 9 else -n])
        agent.trajectory.add(scored(50, by="supervisor"))
    assert not agent.ever


def test_replies_with_no_call_are_idling(agent):
    agent.explore(10)
    for _ in range(5):
        agent.do()
    assert span(agent.now["idling"]) == (5, 11, 15)


def test_answering_a_person_is_not_idling(agent):
    for _ in range(20):
        agent.trajectory.add(e.Steered("Why?", False, ""))
        agent.explore(1)
        agent.do()
    assert not agent.ever


@any_editor
def test_edits_that_nothing_checks_are_unverified(agent, editor):
    for n in range(10):
        agent.do(editor("a.py", lines(n, 2), lines(n + 1, 2)))
        agent.do(bash("git diff | head -40"), str(n))
    assert span(agent.now["unverified"]) == (10, 1, 19)
    agent.do(bash("CI=1 timeout 60 ./check"))
    assert not agent.now


def test_a_script_that_rewrites_a_file_is_an_edit_and_not_a_check(agent):
    for n in range(10):
        agent.do(bash(f"python3 - <<'E'\nopen('a.py', 'w').write('x = {n}')\nE"))
    assert agent.ever == {"unverified"}


def test_prose_and_edits_checked_in_the_same_command_are_not_unverified(agent):
    for n in range(15):
        agent.do(edit("README.md", f"a{n}", f"b{n}"))
    for n in range(15):
        agent.do(bash(f"cat > a.py <<'EOF'\nx = {n}  # it's so\nEOF\npytest"), failed=True)
    assert not agent.ever


def test_only_work_counts_and_a_compaction_restarts_nothing(agent):
    reply = Reply((Call("c", *bash("make")),), "calls")
    for thread, purpose in enumerate(["work", "summary", "review"] * 7):
        agent.trajectory.add(e.Replied(purpose, Usage(), None, False, reply, thread=thread))
        agent.trajectory.add(e.CallAnswered(Result("c", "same"), thread=thread))
    assert span(agent.now["repetition"]) == (6, 2, 7)


def test_evidence_quotes_little_and_nothing_that_drives_a_terminal(agent):
    for _ in range(7):
        agent.do(bash("make \x1b[2J\n" + "long " * 1000))
    evidence = agent.now["repetition"].evidence
    assert evidence.isprintable()
    assert len(evidence) < 130


_SHELL = [*"\n '\"\\;|&<>()#", "<<", "cat", "sed -i", "tee", "sleep", "apply_patch", "EOF", "git"]
_WORDS = st.lists(st.sampled_from(_SHELL), max_size=12).map(" ".join) | st.text(max_size=9)
_KEYS = st.sampled_from(["command", "cmd", "path", "edits", "oldText", "content", "input"])
_VALUES = st.recursive(_WORDS | st.none(), lambda v: st.lists(v) | st.dictionaries(_KEYS, v))


@pytest.mark.slow
@settings(deadline=None, max_examples=150)
@given(st.sampled_from(["bash", "edit", "apply_patch"]), st.dictionaries(_KEYS, _WORDS | _VALUES))
def test_any_call_at_all_makes_a_step(name, arguments):
    agent = Agent(Trajectory())
    agent.do((name, arguments))
    assert len(agent.trajectory.steps[0].actions) == 1


def test_memory_does_not_grow_with_the_instance(agent):
    def size_after(rounds):
        for _ in range(rounds):
            n = agent.trajectory.length
            agent.do(EDITORS["heredoc"](f"{n}.py", "", lines(n, 30)), thinking=100)
            agent.do(bash("pytest -x 2>&1 | tail -40"), f"{n} failed\n" * 200, score=[11])
        return len(pickle.dumps(agent.trajectory))

    early = size_after(200)
    assert size_after(400) < early * 1.1
