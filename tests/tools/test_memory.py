from orchestrator.agents.tools import memory as tool
from tests.fakes import call
from tests.tools.rig import run_steps

PLAN = "/memories/plan"


def memory(command, path=PLAN, **arguments):
    return call("memory", {"command": command, "path": path, **arguments})


def test_a_file_is_edited_and_deleted_and_a_refused_change_leaves_it_whole(lab, monkeypatch):
    monkeypatch.setattr(tool, "_MOST_BYTES", 100)
    steps = [
        (memory("create", file_text="tile, then tile again"), "Done."),
        (memory("str_replace", old_str="then", new_str="and"), "Done."),
        (memory("str_replace", old_str="tile", new_str="x"), "old_str must occur exactly once"),
        (memory("create"), "create needs file_text."),
        (memory("create", file_text="x" * 101), "The memory is full."),
        (memory("create", "/etc/plan", file_text="x"), "There is no /etc/plan."),
        (memory("view"), "tile, and tile again"),
        (memory("delete"), "Done."),
        (memory("view"), f"There is no {PLAN}."),
        (memory("view", "/memories/"), "The memory is empty."),
    ]
    found = run_steps(lab, *(step for step, _ in steps), tools=["memory"])
    expected = [said for _, said in steps]
    assert [text[: len(said)] for text, said in zip(found, expected, strict=True)] == expected
