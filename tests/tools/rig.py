import io
import shlex
import sys
from pathlib import Path

from PIL import Image

from orchestrator.journal import events as e
from orchestrator.journal.state.thread import without_footer
from tests.harness import in_turn

OLD_SERVER = Path(__file__).with_name("old_server.py")
ON_HOST = {"old": {"command": shlex.join([sys.executable, "-IS", str(OLD_SERVER)])}}


def picture(size=(40, 30), colour="red", format="PNG", mode="RGB", **options):
    Image.new(mode, size, colour).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def results(lab):
    return [without_footer(answered.result.text) for answered in lab.events(e.CallAnswered)]


def run_steps(lab, *steps, files=None, **keys):
    """The result of each step, in one instance unless `keys` say otherwise."""
    keys = {"budget": {"steps": len(steps)}, "reset": {"steps": 99}} | keys
    lab.run(in_turn(*steps), files, **keys)
    return results(lab)


def write_skill(folder, header="name: plots\ndescription: Use it to draw plots."):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\n{header}\n---\n\nAlways label the AXES.\n")
    return folder
