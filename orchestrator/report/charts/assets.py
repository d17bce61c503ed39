"""The style sheet and the script that a page needs for its charts.

The script draws the page's charts, and defines one function. Call `drawCharts(element)` after
putting newer charts, or newer JSON, under an element: each chart keeps the person's zoom.
"""

from functools import cache
from pathlib import Path

_FOLDER = Path(__file__).parent / "browser"
_OURS = ("labels.js", "ranges.js", "plot.js", "values.js", "input.js", "figure.js")


def chart_style() -> str:
    return _read("charts.css")


def chart_script() -> str:
    """Our files share one block, so that their names stay apart from those of a page's script."""
    licence = _read("chartjs/LICENSE")
    return f"/*\n{licence}*/\n{_read('chartjs/chart.min.js')}\n{{\n{_read(*_OURS)}}}\n"


@cache
def _read(*names: str) -> str:
    return "\n".join((_FOLDER / name).read_text(encoding="utf-8") for name in names)
