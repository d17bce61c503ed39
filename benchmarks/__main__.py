"""usage: python -m benchmarks [PART...]   Prints Markdown tables. Use an otherwise idle machine."""

import importlib
import sys

from benchmarks.rig import rig

PARTS = {
    "side_by_side": "side_by_side",
    "resets": "scale",
    "streamed": "streamed",
    "small_things": "scale",
    "many_runs": "scale",
    "long_night": "scale",
    "live_pages": "live_pages",
    "scoring": "disk",
    "checkpoints": "disk",
    "money": "money",
    "allow_list": "allow_list",
}
QUICKER = {"against_floor": "side_by_side", "small_scoring": "disk", "small_checkpoints": "disk"}

with rig() as bench:
    for part in sys.argv[1:] or PARTS:
        module = importlib.import_module(f"benchmarks.{(PARTS | QUICKER)[part]}")
        getattr(module, part)(bench)
