"""Imports only those parts of an SDK that are used.

`import anthropic` defines thousands of types that the transport never touches, which is over a
third of a run's start-up time and a quarter of its memory. So for an SDK's top package and its
packages of types, each `from .module import Name` is carried out when `Name` is first asked for.
"""

import ast
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType

_PACKAGES = re.compile(r"(anthropic|openai)(\.types(\..+)?)?")


def install() -> None:
    """It affects the whole process, so the command calls it and the Python API does not."""
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if _PACKAGES.fullmatch(name) else None
        if spec and spec.submodule_search_locations and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _LazyLoader(name, spec.loader.path)
        return spec


class _LazyLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        origins = {
            alias.asname or alias.name: ("." * line.level + line.module, alias.name)
            for line in ast.parse(self.get_data(self.path)).body
            if isinstance(line, ast.ImportFrom) and line.module
            for alias in line.names
        }
        has_run = False

        def load(name: str) -> object:
            nonlocal has_run
            if name in origins:
                source, its_name = origins[name]
                return getattr(import_module(source, self.name), its_name)
            if find_spec(f"{self.name}.{name}"):
                return import_module(f"{self.name}.{name}")
            if has_run:
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            has_run = True  # only the package's own code can tell whether it has this name
            SourceFileLoader.exec_module(self, module)
            return getattr(module, name)

        vars(module)["__getattr__"] = load
