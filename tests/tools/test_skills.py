"""`skills`."""

import pytest

from orchestrator import InputError
from orchestrator.startup.skills import find_skills
from tests.comparison.rig import Compared, write_task
from tests.external.rig import tiny
from tests.harness import SCORE, VALUE
from tests.tools.rig import run_steps, write_skill

INSIDE = '"$ORCHESTRATE_DIR/bin/skills/plots"'


@pytest.mark.slow
def test_every_instance_is_told_of_skills_and_can_only_read_them(lab, in_docker):
    skill = write_skill(lab.root / "skills" / "plots")
    (skill / ".env").write_text("KEY=secret")
    (lab.root / "draw").write_text("#!/bin/sh\necho drawn")
    (lab.root / "draw").chmod(0o700)
    (skill / "draw").symlink_to(lab.root / "draw")
    (lab.root / "system.j2").write_text("A system prompt of my own.")
    command = f"cd {INSIDE}; ./draw; tail -n 1 SKILL.md; ls -A; touch new 2>&- || echo read-only"
    found = run_steps(
        lab,
        command,
        command,
        skills=["skills"],
        prompts={"system": "system.j2"},
        sandbox=in_docker | {"user": "1234:1234"},
        reset={"steps": 1},
    )
    assert found == ["drawn\nAlways label the AXES.\nSKILL.md\ndraw\nread-only"] * 2
    for opening in lab.provider.requests[::2]:
        line = "- plots (/.orchestrate/bin/skills/plots/SKILL.md): Use it to draw plots."
        assert line in opening.system
        assert "AXES" not in opening.raw


def test_a_run_keeps_its_skills_as_they_were_and_no_edit_crosses_a_wipe(lab):
    skill = write_skill(lab.root / "plots")
    steps = [f"echo HINT | tee {skill}/SKILL.md > {INSIDE}/SKILL.md", f"cat {INSIDE}/SKILL.md"]
    _, text = run_steps(lab, *steps, skills="plots", reset={"steps": 1})
    assert text.endswith("Always label the AXES.")


def test_an_external_agent_is_told_too(lab):
    write_skill(lab.root / "plots")
    lab.run(skills=["plots"], budget={"steps": 1}, **tiny())
    assert "Use it to draw plots." in lab.provider.requests[0].raw


@pytest.mark.slow
def test_arms_may_differ_in_skills_which_are_frozen(lab):
    lab.serve()
    skill = write_skill(lab.root / "plots")
    arms = {"skilled": {"skills": ["plots"]}, "plain": {}}
    write_task(lab, compare={"arms": arms})
    Compared(lab)
    skill.rename(lab.root / "moved")
    (lab.root / "moved" / "SKILL.md").write_text("---\ndescription: Changed.\n---\n")
    write_task(lab, compare={"arms": arms | {"skilled": {"skills": ["moved"]}}})
    Compared(lab, repeats=2)
    systems = [seen.system for seen in lab.provider.requests]
    assert sum("draw plots" in system for system in systems) == len(systems) / 2
    assert not any("Changed." in system for system in systems)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "header",
    [
        "name: plots\ndescription: Use when: a #1 plot",
        "description: 'Use when: a #1 plot'\nargument-hint: [a] [b]",
        'name: "plots"\ndescription: >-\n  Use when:\n\n  a #1 plot\nmetadata:\n  name: other',
        "description:\n  Use when: a\n  #1 plot\nname: plots  ",
    ],
)
def test_a_header_is_read_as_people_write_it(tmp_path, header, encoding):
    file = write_skill(tmp_path / "plots", header) / "SKILL.md"
    file.write_text(file.read_text(), encoding, newline="\r\n")
    for path in (file, file.parent, tmp_path):
        (skill,) = find_skills([path, path])
        assert (skill.name, skill.description) == ("plots", "Use when: a #1 plot")


def test_a_name_cannot_leave_the_folder_of_skills(tmp_path):
    (skill,) = find_skills([write_skill(tmp_path / "s", "name: ../../up\ndescription: x")])
    assert skill.name == "-up"


@pytest.mark.parametrize(
    ("headers", "said"),
    [
        ([], "there is no SKILL.md"),
        (["name: plots"], "has no description"),
        (["description: " + "x" * 5000], "longer than"),
        (["name: a\ndescription: x", "name: A\ndescription: y"], "Two skills are named"),
    ],
)
def test_a_folder_that_cannot_be_used_is_refused_before_the_run(lab, headers, said):
    (lab.root / "skills").mkdir()
    for number, header in enumerate(headers):
        write_skill(lab.root / "skills" / str(number), header)
    with pytest.raises(InputError, match=said):
        lab.run(skills=["skills"])
    assert not lab.folder.path.exists()


def test_a_skill_may_not_show_the_hidden_grader(lab):
    (lab.root / "grader").mkdir()
    (lab.root / "grader" / "answers").write_text("42")
    (write_skill(lab.root / "plots") / "data").symlink_to(lab.root / "grader")
    with pytest.raises(InputError, match=r"both a skill and score\.hidden"):
        lab.run(files=VALUE, skills=["plots"], score=SCORE | {"hidden": "grader"})
