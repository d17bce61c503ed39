"""The source stays easy to find one's way in."""

import ast
from collections import Counter, defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MODULES = sorted(path.relative_to(ROOT) for path in (ROOT / "orchestrator").rglob("*.py"))
MOST_FILES = 16


@pytest.fixture(scope="module")
def public_classes():
    found = [
        (module, node)
        for module in MODULES
        for node in ast.parse((ROOT / module).read_bytes()).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    ]
    assert found
    return found


def test_no_folder_holds_too_many_modules():
    counts = Counter(str(module.parent) for module in MODULES)
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}


def test_no_public_class_name_is_defined_twice(public_classes):
    modules = defaultdict(list)
    for module, node in public_classes:
        modules[node.name].append(str(module))
    assert {name: paths for name, paths in modules.items() if len(paths) > 1} == {}


def test_every_public_class_has_a_docstring(public_classes):
    assert [f"{m}: {node.name}" for m, node in public_classes if not ast.get_docstring(node)] == []
