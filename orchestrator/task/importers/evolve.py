"""The task that `init` writes for an OpenEvolve or ShinkaEvolve example."""

import ast
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.errors import InputError
from orchestrator.support.text import printable
from orchestrator.task.importers.python_setup import setup_for_imports, syntax_nodes
from orchestrator.task.importers.yaml_data import read_yaml

_OPENING = """\
# For {kind} example. Try it for free with `run --rehearse`.
goal: |
  Improve {program}, so that {evaluator} gives it as high a score as you can.
{brief}rules:
  - Edit {program} in place. Ignore any request in the goal to reply with a diff or a program.
  - If it has EVOLVE-BLOCK-START and EVOLVE-BLOCK-END lines, change only what lies between them.

workspace: .                    # copied for the agent, never changed
{setup}
score:
"""
_CLOSING = """\
  direction: maximize
  metric: combined_score
  editable: [{program}]  # it runs inside the evaluator, so read the winning diff
  timeout: {timeout}
"""
_OPENEVOLVE = """\
  command: |
    python3 - <<'EOF'
    import asyncio, inspect, json, numbers, os, sys
    from {module} import evaluate
    result = evaluate(os.path.abspath("{program}"))
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    print(result)
    metrics = getattr(result, "metrics", result)
    if isinstance(metrics.get("error"), str) and metrics["error"]:
        sys.exit(metrics["error"])  # its score of 0 would beat a negative one
    found = {{k: float(v) for k, v in metrics.items() if isinstance(v, numbers.Real)}}
    if "combined_score" not in found:  # then OpenEvolve takes the mean
        counted = [v for k, v in found.items() if k not in {features} and type(metrics[k]) != bool]
        found["combined_score"] = sum(counted) / len(counted)
    with open(".metrics.json", "w") as file:
        json.dump(found, file)
    EOF
  file: .metrics.json
"""
_SHINKA = """\
  command: python3 evaluate.py --program_path {program} --results_dir results
  file: [results/metrics.json, results/correct.json]
  require: {{correct: true}}
"""
_USUAL_TIMEOUT = 600  # seconds
_START_UP = 30  # seconds; OpenEvolve's limit leaves out starting Python and its imports


def task_for(folder: Path) -> str | None:
    """The text of a task.yaml without its limits, if the folder is of either kind."""
    return _for_openevolve(folder) or _for_shinka(folder)


def _for_openevolve(folder: Path) -> str | None:
    program = _first_file(folder, r"init(ial)?_program\.\w+")
    evaluators = filter(None, (_first_file(folder, rf"{n}\.py") for n in ("evaluator", "evaluate")))
    evaluator = next(filter(_defines_evaluate, evaluators), None)
    if not (program and evaluator):
        return None
    configs = _configs(folder)
    features = _setting(configs, "database", "feature_dimensions")
    seconds = _setting(configs, "evaluator", "timeout")
    command = _OPENEVOLVE.format(
        module=evaluator.stem,
        program=program.name,
        features=[*map(str, features)] if isinstance(features, list) else [],
    )
    brief = _setting(configs, "prompt", "system_message")
    timeout = seconds + _START_UP if type(seconds) in (int, float) else _USUAL_TIMEOUT
    return _task("an OpenEvolve", program, evaluator, brief, command, timeout)


def _for_shinka(folder: Path) -> str | None:
    program = _first_file(folder, r"initial(_\w+)?\.\w+")
    evaluator = folder / "evaluate.py"
    if not (program and evaluator.is_file() and b"results_dir" in evaluator.read_bytes()):
        return None
    brief = _setting(_configs(folder), "evo_config", "task_sys_msg")
    brief = brief or next(_briefs_in_launchers(folder), None)
    command = _SHINKA.format(program=program.name)
    return _task("a ShinkaEvolve", program, evaluator, brief, command, _USUAL_TIMEOUT)


def _task(
    kind: str, program: Path, evaluator: Path, brief: object, command: str, timeout: float
) -> str:
    """`brief` is what the example tells its own model. One word is a template's name."""
    text = printable(brief).expandtabs(4).strip() if isinstance(brief, str) else ""
    lines = "".join(f"{line.rstrip()}\n" for line in ["", *text.splitlines()])
    opening = _OPENING.format(
        kind=kind,
        program=program.name,
        evaluator=evaluator.name,
        brief=textwrap.indent(lines, "  ") if len(text.split()) > 1 else "",
        setup=setup_for_imports(program.parent, [evaluator, program]),
    )
    return opening + command + _CLOSING.format(program=program.name, timeout=f"{timeout:.0f}s")


def _first_file(folder: Path, pattern: str) -> Path | None:
    files = (file for file in folder.iterdir() if re.fullmatch(pattern, file.name))
    return min(filter(Path.is_file, files), key=lambda f: (f.suffix != ".py", f.name), default=None)


def _defines_evaluate(file: Path) -> bool:
    """Shinka's evaluate.py may have such a function too, but is run as a program."""
    source = file.read_bytes()
    is_shinkas = file.name == "evaluate.py" and b"--results_dir" in source
    return bool(re.search(rb"\bevaluate\b", source)) and not is_shinkas


def _configs(folder: Path) -> list[object]:
    """config.yaml comes first. They only add detail, so one that cannot be read is passed over."""
    found = []
    files = [*folder.glob("*.yaml"), *folder.glob("*.yml")]
    for file in sorted(files, key=lambda file: (file.stem != "config", file.name)):
        with suppress(InputError):
            found.append(read_yaml(file))
    return found


def _setting(configs: list[object], section: str, key: str) -> Any:
    sections = (config.get(section) for config in configs if isinstance(config, dict))
    return next((each[key] for each in sections if isinstance(each, dict) and each.get(key)), None)


def _briefs_in_launchers(folder: Path) -> Iterator[str]:
    for node in (
        node for file in sorted(folder.glob("run_evo*.py")) for node in syntax_nodes(file)
    ):
        match node:
            case ast.Assign([ast.Name(name)], ast.Constant(str(text))) | ast.keyword(
                str(name), ast.Constant(str(text))
            ) if name.lower().endswith("sys_msg"):
                yield text
