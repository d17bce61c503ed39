import pytest

from orchestrator.errors import InputError
from orchestrator.task.load.loader import load_task
from tests.task.samples import NO_GOAL, SMALLEST

SCORE = "score:\n  command: c\n  direction: min\n"


@pytest.mark.parametrize(
    ("added", "place", "advice"),
    [
        ("reset:\n  evry: 1h", "5: reset.evry", "did you mean `every`?"),
        ("every: 1h", "4: every", "`every` under `reset`"),
        ("reset.every: 1h", "4: reset.every", "`every` under `reset`"),
        ("tokens: 1M", "4: tokens", "under `budget`, `tokens` under `reset`"),
        ("note:\n  rules: [a]", "5: note.rules", "`rules` at the top level"),
        ("sandbox: {Command-Timeout: 1m}", "4: sandbox.Command-Timeout", "`command_timeout`?"),
        ("secrets: [A_KEY]", "4: secrets", "`secrets` under `sandbox`"),
        ("reset: {interval: 1h}", "4: reset.interval", "did you mean `every`?"),
        ("max_cost: 5", "4: max_cost", "did you mean `cost` under `budget`?"),
        ("source_code: .", "4: source_code", "the keys here are name, goal"),
        ("note: {zzz: 1}", "4: note.zzz", "the keys here are max_tokens, sections"),
        ("score:\n  comand: c\n  direction: min", "5: score.comand", "`command`?"),
        ("\nscore:\n  command: c", "5: score.direction", "minimize or maximize"),
        ("reset:\n  every: 90", "5: reset.every", "needs a unit"),
        ("reset:\n  steps: 0", "5: reset.steps", "more than 0"),
        ("note: {max_tokens: 5}", "4: note.max_tokens", "at least 50"),
        ("reset: 1h", "4: reset", "its keys are"),
        ("reset:\n  every:\n    steps: 1", "6: reset.every", "one value, not keys"),
        ("setup:\n  - a\n  - b", "4: setup", "under a |"),
        ("sandbox: podman", "4: sandbox.kind", "docker, bubblewrap, host or kubernetes"),
        ("sandbox:\n  network: maybe", "5: sandbox.network", "neither true nor false"),
        ("sandbox:\n  env: [A=b]", "5: sandbox.env", "`NAME: value`"),
        ("sandbox:\n  gpus: none", "5: sandbox.gpus", "remove the key"),
        ("sandbox:\n  gpus: 0", "5: sandbox.gpus", "[0] for the first"),
        ("sandbox:\n  image: a\n  build: .", "6: sandbox.build", "also given, at task.yaml:5"),
        ("goal_file: x", "4: goal_file", "also given, at task.yaml:1"),
        (SCORE + "  in: dirty", "7: score.in", "clean, copy, live or separate"),
        (SCORE + "  protect:\n    - a\n    - ../b", "9: score.protect item 2", "inside the work"),
        ("strategy: blnk", "4: strategy", "did you mean blank?"),
        ("strategy: mine.yaml", "4: strategy", "there is no file mine.yaml"),
        ("workspace: repo", "4: workspace.source", "there is no folder repo"),
        ("workspace: task.yaml", "4: workspace.source", "is a file; name a folder"),
        ("workspace: .\\repo", "4: workspace.source", "forward slashes"),
        ("workspace: $HOME/repo", "4: workspace.source", "variables are not expanded"),
        ("workspace: " + "x" * 5000, "4: workspace.source", "fix the path"),
        ("sandbox: {build: Dockerfile}", "4: sandbox.build", "no file or folder Dockerfile"),
        ("sandbox:\n  mounts:\n  - .:/a\n  - b:/b", "7: sandbox.mounts item 2", "or folder b;"),
        (SCORE + "  hidden: grader", "7: score.hidden", "no file or folder grader"),
        ("prompts: {note: .}", "4: prompts.note", "is a folder; name a file"),
    ],
    ids=lambda value: value[:30],
)
def test_one_mistake_gets_one_message_with_line_key_and_remedy(refusal, added, place, advice):
    message = refusal(SMALLEST + added)
    assert message.startswith(f"task.yaml:{place}: ")
    assert advice in message
    assert "\n" not in message


def test_problems_of_every_kind_are_reported_together_in_line_order(refusal):
    text = SMALLEST + "workspace: gone\nreset: {every: 90}\nmodel: n\n" + "\n" * 5 + "rulse: a"
    heading, *lines = refusal(text, "note.review=soon").splitlines()
    assert heading == "The task has 5 problems:"
    assert [line.strip().split(": ")[0] for line in lines] == [
        "--set note.review",
        "task.yaml:4",
        "task.yaml:5",
        "task.yaml:6",
        "task.yaml:12",
    ]


def test_an_empty_file_is_told_all_that_it_needs(refusal):
    message = refusal("# nothing yet\n")
    for example in ["`goal: ", "`model: ", "budget: {time: 6h"]:
        assert example in message


@pytest.mark.parametrize(
    ("flag", "start"),
    [
        ("reset.every", "--set reset.every: write KEY=VALUE"),
        ("reset.every=90", "--set reset.every: 90 needs a unit"),
        ("every=1h", "--set every: unknown key; did you mean `every` under `reset`"),
        ("rules=[a", "--set rules: the { or [ here is not closed"),
        ("goal.text=a", "--set goal.text: goal has no keys"),
        ("goal=\udcff", "--set goal: this holds U+DCFF"),
        ("budget.cost=", "--set budget.cost: '' is not an amount"),
    ],
    ids=ascii,
)
def test_a_bad_flag_is_named(refusal, flag, start):
    assert refusal(SMALLEST, flag).startswith(start)


def test_a_conflict_between_layers_names_both(refusal):
    message = refusal(SMALLEST + "sandbox: {cpus: 2}", "sandbox=host")
    assert message.startswith("task.yaml:4 and --set sandbox: sandbox: a host sandbox cannot")


def test_an_arms_keys_are_checked_too(refusal):
    assert refusal(SMALLEST, overlay={"reset": {"evry": 1}}).startswith("the arm: reset.evry: ")


def test_a_mistake_in_a_strategy_is_located_in_its_file(refusal, folder):
    (folder / "mine.yaml").write_text("reset:\n  every: soon")
    assert refusal(SMALLEST + "strategy: mine.yaml").startswith("mine.yaml:2: reset.every: ")


def test_strategies_that_build_on_each_other_are_refused(refusal, folder):
    (folder / "a.yaml").write_text("strategy: b.yaml")
    (folder / "b.yaml").write_text("strategy: ./a.yaml")
    message = refusal(SMALLEST + "strategy: a.yaml")
    assert message.startswith("b.yaml:1: strategy: ")
    assert "a.yaml -> b.yaml -> a.yaml" in message


def test_a_goal_file_must_exist_and_say_something(refusal, folder):
    text = NO_GOAL + "goal_file: goal.md"
    assert refusal(text).startswith("task.yaml:3: goal_file: there is no file goal.md")
    (folder / "goal.md").write_text("\n")
    assert refusal(text).startswith("task.yaml:3: goal_file: goal.md is empty")


def test_a_missing_task_file_suggests_what_to_do(folder):
    with pytest.raises(InputError, match=r"task\.yaml: .*orchestrate init"):
        load_task(folder)
    (folder / "task.yml").touch()
    with pytest.raises(InputError, match=r"did you mean .*task\.yml"):
        load_task(folder)


@pytest.mark.parametrize("key", ["api_key", "api_key_env"])
def test_a_key_pasted_into_the_task_is_not_repeated(refusal, key):
    message = refusal(SMALLEST, f"model.{key}=sk-not-for-logs")
    assert "api_key_env" in message
    assert "sk-not" not in message


def test_terminal_escapes_are_spelled_out(refusal):
    assert "\\x1b[2J" in refusal(SMALLEST + '"\\e[2J": 1')


SCORED = "score={command: c, direction: min}"


@pytest.mark.parametrize(
    ("sets", "cause"),
    [
        ([SCORED, "score.pattern=loss: (.*"], "not a regular expression"),
        ([SCORED, "score.pattern=(a)=(b)"], "put one group around the number"),
        ([SCORED, "score.pattern=(a)", "score.metric=b"], "keep one way"),
        ([SCORED, "score.confirm=2", "score.in=live"], "confirm needs in: clean"),
        ([SCORED, "score.in=separate", "score.editable=a"], "remove editable and protect"),
        ([SCORED, "score.in=separate", "sandbox=host"], "needs sandbox.kind: docker"),
        ([SCORED, "score.exit_codes=[]"], "this list is empty"),
        ([SCORED, "score.visible=maybe"], "neither true nor false"),
        (["done.timeout=1m"], "give a command, or review: true"),
        (["done=c", "done.in=separate"], "only score can be in: separate"),
        (["fork.lanes=2"], "a lane needs a limit"),
        (["fork={lanes: 4, share: 30%}"], "4 lanes cannot each have 30%"),
        (["fork={lanes: 2, share: 0.25}"], "not a share of the budget"),
        (["fork={lanes: 2, share: 10%, at: [50%, 0%]}"], "rising shares"),
        (["fork={lanes: 2, instances: 1}", "reset.enabled=false"], "Give fork.share"),
        (["compact={background: true, summary: false}"], "needs summary: true"),
        (["compact.server=true"], "only removes tool results"),
        (["note.sections=[Ideas, Measured]"], "adds a Measured section itself"),
        (["sandbox.mounts=./data"], "is not a mount"),
        (["sandbox.mounts=.:/workspace/data"], "belongs to the run"),
    ],
)
def test_keys_that_could_not_work_are_refused(refusal, sets, cause):
    assert cause in refusal(SMALLEST, *sets)


def test_a_target_may_have_commas(load):
    assert load(SMALLEST, SCORED, "score.target=1,400.5").score.target == 1400.5
