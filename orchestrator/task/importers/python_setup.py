"""The `setup` that `init` writes for Python code."""

import ast
import shlex
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

# Only these are installed unasked: a guess from an import could name a stranger's package.
_SAME_NAME = (
    "cvxpy", "datasets", "jax", "matplotlib", "mpmath", "networkx", "numba", "numpy", "openai",
    "openevolve", "optax", "ortools", "pandas", "psutil", "requests", "scipy", "shapely", "sympy",
    "torch", "tqdm", "transformers",
)  # fmt: skip
_PACKAGES = {name: name for name in _SAME_NAME} | {
    "PIL": "pillow",
    "cv2": "opencv-python-headless",
    "shinka": "shinka-evolve",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
_SETUP = """\
setup:                          # only this has the network
  command: |
    {command}
  cache: {cache:22} # its work is reused until these files or the command change
"""
_EXAMPLE = """\
# setup:                        # only this has the network
#   command: pip install -r requirements.txt
#   cache: [requirements.txt]   # its work is reused until this file changes
"""


def existing(folder: Path, *names: str) -> list[str]:
    return [name for name in names if (folder / name).is_file()]


def pip_setup(files: Sequence[str], arguments: Sequence[str] = (), also: Sequence[str] = ()) -> str:
    """Installs requirement files and `arguments`. `also` are other files that pip will read."""
    if not (files or arguments):
        return _EXAMPLE
    command = shlex.join(["python3", "-m", "pip", "install", *dict.fromkeys(arguments)])
    command += "".join(f" -r {file}" for file in files)
    return _SETUP.format(command=command, cache=f"[{', '.join([*files, *also])}]")


def setup_for_imports(folder: Path, programs: Iterable[Path]) -> str:
    """Installs requirements.txt, and the well-known packages that the programs import."""
    modules = sorted(_outside_imports(folder, list(programs)))
    files = existing(folder, "requirements.txt")
    setup = pip_setup(files, [_PACKAGES[name] for name in modules if name in _PACKAGES])
    if not files and (unknown := [name for name in modules if name not in _PACKAGES]):
        setup += f"# The code also imports {', '.join(unknown)}. Add what it needs to setup.\n"
    return setup


def syntax_nodes(file: Path) -> Iterator[ast.AST]:
    """None for a file that is not Python, or that this version cannot read."""
    with (
        suppress(SyntaxError, ValueError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.walk(ast.parse(file.read_bytes()))
    return iter(())


def _outside_imports(folder: Path, files: list[Path]) -> set[str]:
    """It follows imports of the folder's own modules."""
    seen = set[str]()
    outside = set()
    for file in files:
        for name in set(_imports(file)) - seen - sys.stdlib_module_names:
            seen.add(name)
            own = [*folder.glob(f"{name}.py"), *folder.glob(f"{name}/**/*.py")]
            files += own
            outside |= set() if own else {name}
    return outside


def _imports(file: Path) -> Iterator[str]:
    for node in syntax_nodes(file):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
