"""Write a packing to circles.json. This one is a plain grid, with much room to spare."""

import json
import math
from pathlib import Path

COUNT = 26
MARGIN = 1e-12  # the grader's arithmetic is exact, and ours is not


def fit(circles):
    """Shrink each [x, y, radius] until it is inside the square and clear of the others."""
    fitted = []
    for i, (x, y, radius) in enumerate(circles):
        limits = [radius, x, y, 1 - x, 1 - y]
        for j, (x2, y2, radius2) in enumerate(circles):
            if i != j:
                limits.append(math.hypot(x - x2, y - y2) * radius / (radius + radius2))
        fitted.append([x, y, min(limits) - MARGIN])
    return fitted


def total(circles):
    return sum(radius for _, _, radius in circles)


def save(circles):
    rows = ",\n".join(f"  {json.dumps(circle)}" for circle in circles)
    Path("circles.json").write_text(f"[\n{rows}\n]\n")
    print(f"Wrote {len(circles)} circles; their radii add up to {total(circles):.6f}")


def grid(side):
    steps = [(index + 0.5) / side for index in range(side)]
    return [[x, y, 0.5 / side] for y in steps for x in steps]


if __name__ == "__main__":
    save(fit(grid(6)[:COUNT]))
