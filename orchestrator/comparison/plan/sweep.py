"""`--sweep KEY=A,B,C`: an arm for each value, or for each combination of several sweeps."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.errors import InputError
from orchestrator.task.load.flags import flag_layer
from orchestrator.task.load.merge import merged
from orchestrator.task.load.problems import Problems
from orchestrator.task.sections.compare import USUAL_CONTROL, Compare, Overlay, arm_name

MOST_ARMS = 64
_EXAMPLE = "--sweep reset.every=30m,1h,2h"
_VALUE = re.compile(r"(?:\[[^\]]*\]|\{[^}]*\}|[^,])+")  # a comma within brackets divides nothing

Settings = dict[str, str]  # by key, the value as it was typed


@dataclass(frozen=True)
class SweptArms:
    """The arms that the `--sweep` flags ask for, with a control."""

    overlays: dict[str, Overlay]
    control: str
    settings: dict[str, Settings]  # by arm; a control that was added has none


def swept_arms(section: Compare, flags: Sequence[str]) -> SweptArms:
    """Raises InputError."""
    sweeps = dict(map(_parse, flags))
    if len(sweeps) < len(flags):
        raise InputError(f"--sweep names a key twice. Give all its values at once: {_EXAMPLE}.")
    if (count := math.prod(map(len, sweeps.values()))) > MOST_ARMS:
        raise InputError(f"--sweep would make {count:,} arms. Keep to {MOST_ARMS} or fewer.")
    grid = [dict(zip(sweeps, row, strict=True)) for row in itertools.product(*sweeps.values())]
    settings = {_name(each): each for each in grid}
    if len(settings) < len(grid):
        raise InputError("Two values of --sweep would give their arms one name. Remove one.")
    overlays = {name: _overlay(each) for name, each in settings.items()}

    control = section.control or USUAL_CONTROL
    swept_control = (name for name, each in settings.items() if each.get("strategy") == control)
    control = next(swept_control, control)
    overlays.setdefault(control, section.overlays.get(control, {}))
    return SweptArms(overlays, control, settings)


def _parse(flag: str) -> tuple[str, list[str]]:
    key, _, text = flag.partition("=")
    values = [value.strip() for value in _VALUE.findall(text) if value.strip()]
    if not key.strip() or len(set(values)) < max(len(values), 2):
        raise InputError(f"--sweep takes a key and two or more different values: {_EXAMPLE}.")
    return key.strip(), values


def _name(settings: Settings) -> str:
    """It names the folders of the arm's runs too."""
    parts = [
        arm_name(value) if key == "strategy" else f"{key}={value}"
        for key, value in settings.items()
    ]
    return re.sub(r"[^\w.=+%-]+", "_", "+".join(parts))


def _overlay(settings: Settings) -> Overlay:
    problems = Problems()
    layers = [flag_layer(f"{key}={value}", problems, "--sweep") for key, value in settings.items()]
    problems.raise_if_any()
    return merged(layers)
