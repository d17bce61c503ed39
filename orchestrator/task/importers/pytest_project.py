"""The task that `init` writes for a project that is tested with pytest."""

import itertools
import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.errors import InputError
from orchestrator.task.importers.python_setup import existing, pip_setup
from orchestrator.task.text_file import read_text
from orchestrator.task.yaml.limits import MAX_FILE_BYTES

# It counts passes, since a module that fails to import hides all its tests behind one failure.
_TASK = """\
# For a pytest project. Try it for free with `run --rehearse`, and put your own goal here.
# If the goal is speed, replace `score` too, so that failing tests fail an attempt:
#   score: {{command: python3 -m pytest -q && python3 bench.py, direction: minimize, editable: src}}
goal: |
  Make all of this project's tests pass, by mending the code that they test.

workspace: .                    # copied for the agent, never changed
{setup}
score:                          # the number of tests that pass
  command: |
    rm -f .junit.xml
    {path}python3 -m pytest -q --tb=short --continue-on-collection-errors --junitxml=.junit.xml
    python3 - <<'EOF'
    from xml.etree.ElementTree import parse
    cases = list(parse(".junit.xml").iter("testcase"))
    assert cases, "pytest found no tests"
    faults = {{"failure", "error", "skipped"}}
    print("score:", sum(not faults & {{part.tag for part in case}} for case in cases))
    EOF
  pattern: '^score: (\\d+)$'
  direction: maximize
  protect:                      # scored as you gave them, and as absent if you gave none
{protected}
done: {{review: true}}            # or, if some tests fail now, `done: python3 -m pytest`
"""
_TEST_FILES = ("test_*.py", "*_test.py")
_TEST_FOLDERS = ("tests", "test", "testing")
_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "setup.cfg", "pyproject.toml")
# Through any of these, even one that does not exist yet, an agent could add tests of its own.
READ_BY_PYTEST = (*(f"**/{name}" for name in (*_TEST_FILES, "conftest.py")), *_SETTINGS)
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = (
    "requirements.txt",
    *(f"requirements{mark}{group}.txt" for group in _TEST_GROUPS for mark in "-_/"),
    *(f"{group}-requirements.txt" for group in _TEST_GROUPS),
)
_DEEPEST = 3  # folders above a test, as in src/package/tests


def task_for(folder: Path) -> str | None:
    """The text of a task.yaml without its limits, if the folder has such tests."""
    is_project = existing(folder, *_SETTINGS, "setup.py", "conftest.py")
    # Without this, a folder that merely holds several projects would be taken for one.
    if not any(
        is_project or path.parts[0] in (path.name, *_TEST_FOLDERS) for path in _tests(folder)
    ):
        return None
    protected = [*(name for name in _TEST_FOLDERS if (folder / name).is_dir()), *READ_BY_PYTEST]
    project = _pyproject(folder)
    is_package = "build-system" in project or (folder / "setup.py").is_file()
    return _TASK.format(
        setup=_setup(folder, project, is_package),
        path="PYTHONPATH=src " if (folder / "src").is_dir() else "",
        protected="".join(f"    - '{pattern}'\n" for pattern in protected),
    )


def _tests(folder: Path) -> Iterator[Path]:
    """Relative to it, the nearest first. None is in a hidden folder, a virtualenv or a run."""
    level = [folder]
    for _ in range(_DEEPEST + 1):
        for each, pattern in itertools.product(level, _TEST_FILES):
            yield from (file.relative_to(folder) for file in each.glob(pattern))
        inner = (path for each in level for path in each.glob("[!.]*/"))
        level = [
            path
            for path in inner
            if path.name not in ("runs", "node_modules") and not os.path.exists(path / "pyvenv.cfg")
        ]


def _pyproject(folder: Path) -> dict[str, Any]:
    """Empty if it is missing or broken, which pip and pytest explain better than we could."""
    with suppress(InputError, tomllib.TOMLDecodeError):
        return tomllib.loads(read_text(folder / "pyproject.toml", MAX_FILE_BYTES))
    return {}


def _setup(folder: Path, pyproject: dict[str, Any], is_package: bool) -> str:
    extras = pyproject.get("project", {}).get("optional-dependencies", {})
    groups = pyproject.get("dependency-groups", {})
    listed = [*_for_tests(groups)]
    if is_package:
        extra = next((f"[{name}]" for name in _TEST_GROUPS if name in extras), "")
        arguments = ["-e", f".{extra}"]
    else:
        arguments = []
        listed += [*pyproject.get("project", {}).get("dependencies", []), *_for_tests(extras)]
    arguments += ["pytest", *(each for each in listed if isinstance(each, str))]
    files = existing(folder, *_REQUIREMENTS)
    return pip_setup(files, arguments, existing(folder, *_BUILD_FILES))


def _for_tests(groups: dict[str, list[object]]) -> list[object]:
    return next((groups[name] for name in _TEST_GROUPS if name in groups), [])
