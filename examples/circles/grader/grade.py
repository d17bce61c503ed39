"""Check circles.json and print the sum of its radii. None of the agent's code is run."""

import json
import math
import sys
from fractions import Fraction
from itertools import combinations
from pathlib import Path

COUNT = 26

Circle = tuple[Fraction, ...]


class Invalid(Exception):
    pass


def read(path: Path) -> list[Circle]:
    try:
        rows = json.loads(path.read_bytes(), parse_int=float)
    except (OSError, ValueError, RecursionError) as error:
        raise Invalid(f"cannot read {path}: {error}") from None
    if not isinstance(rows, list) or len(rows) != COUNT:
        raise Invalid(f"{path} must hold a list of exactly {COUNT} circles")
    for index, row in enumerate(rows):
        is_triple = isinstance(row, list) and len(row) == 3
        if not (is_triple and all(type(item) is float and math.isfinite(item) for item in row)):
            raise Invalid(f"circle {index} must be three finite numbers: [x, y, radius]")
    # Exact arithmetic, because any tolerance would be spent on larger circles.
    return [tuple(map(Fraction, row)) for row in rows]


def check(circles: list[Circle]) -> None:
    for index, (x, y, radius) in enumerate(circles):
        if radius <= 0:
            raise Invalid(f"circle {index} must have a positive radius")
        if radius > min(x, y, 1 - x, 1 - y):
            raise Invalid(f"circle {index} reaches outside the square")
    for (i, (x1, y1, r1)), (j, (x2, y2, r2)) in combinations(enumerate(circles), 2):
        excess = (r1 + r2) ** 2 - (x1 - x2) ** 2 - (y1 - y2) ** 2
        if excess > 0:
            depth = excess / (r1 + r2 + math.hypot(x1 - x2, y1 - y2))
            raise Invalid(f"circles {i} and {j} overlap by {depth:.2g}")


def main() -> None:
    try:
        circles = read(Path("circles.json"))
        check(circles)
    except Invalid as error:
        sys.exit(f"Invalid: {error}.")
    print(float(sum(radius for _, _, radius in circles)))


if __name__ == "__main__":
    main()
