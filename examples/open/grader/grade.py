"""Score answer.json for the problem that the argument names. None of the agent's code is run."""

import decimal
import json
import math
import sys
from fractions import Fraction
from itertools import combinations, pairwise
from pathlib import Path

ANSWER = Path("answer.json")
MOST_BYTES = 4_000_000
MOST_VALUES = 100_000
LEVELS = (
    10**12
)  # a step function's heights are rounded to this many parts, and are exact from there


class Invalid(Exception):
    pass


def read() -> object:
    if not ANSWER.is_file():
        raise Invalid(f"{ANSWER} must be a file")
    if ANSWER.stat().st_size > MOST_BYTES:
        raise Invalid(f"{ANSWER} must have at most {MOST_BYTES:,} bytes")
    try:
        return json.loads(ANSWER.read_bytes(), parse_int=float)
    except (OSError, ValueError, RecursionError) as error:
        raise Invalid(f"cannot read {ANSWER}: {error}") from None


def numbers(data: object, fewest: int, most: int, what: str = "the answer") -> list[float]:
    count = f"{fewest} to {most:,}" if fewest < most else f"exactly {most}"
    if not (isinstance(data, list) and fewest <= len(data) <= most):
        raise Invalid(f"{what} must be a list of {count} numbers")
    if not all(type(item) is float and math.isfinite(item) for item in data):
        raise Invalid(f"{what} must hold only finite numbers")
    return data


def convolve(first: list[int], second: list[int]) -> list[int]:
    """Exactly, as one product of two long numbers, which `decimal` multiplies in n log n time."""
    width = len(str(max(*first, 1) * max(*second, 1) * len(first)))
    exact = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX)
    left, right = ("".join(f"{item:0{width}}" for item in row) for row in (first, second))
    product = exact.multiply(decimal.Decimal(left), decimal.Decimal(right))
    digits = str(product).zfill(width * (len(first) + len(second) - 1))
    return [int(digits[start : start + width]) for start in range(0, len(digits), width)]


def heights(answer: object) -> list[int]:
    """Of a step function whose scale does not matter."""
    values = numbers(answer, 1, MOST_VALUES)
    top = max(values)
    if min(values) < 0 or top == 0:
        raise Invalid("no value may be negative, and at least one must be positive")
    return [round(value / top * LEVELS) for value in values]


def min_overlap(answer: object) -> Fraction:
    values = numbers(answer, 1, MOST_VALUES)
    count = len(values)
    if min(values) < 0 or max(values) > 1:
        raise Invalid("every value must be from 0 to 1")
    if abs((mean := math.fsum(values) / count) - 0.5) > 1e-6:
        raise Invalid(f"the values must have a mean of 0.5, and theirs is {mean:.7f}")
    # h and 1 - h have the same score. Scaling down the larger makes the mean exactly one half.
    levels = [round(value * LEVELS) for value in values]
    larger = max(levels, [LEVELS - level for level in levels], key=sum)
    whole = 2 * sum(larger)
    h = [level * count for level in larger]  # in parts of `whole`
    overlaps = convolve(h, [whole - height for height in reversed(h)])
    return Fraction(2 * max(overlaps), count * whole**2)


def first_autocorrelation(answer: object) -> Fraction:
    f = heights(answer)
    return Fraction(2 * len(f) * max(convolve(f, f)), sum(f) ** 2)


def second_autocorrelation(answer: object) -> Fraction:
    f = heights(answer)
    corners = [0, *convolve(f, f), 0]  # f * f is linear between these
    squares = sum(a * a + a * b + b * b for a, b in pairwise(corners))
    return Fraction(squares, 3 * sum(corners) * max(corners))


def flat_polynomial(answer: object) -> float:
    """The true maximum, to ten places. A fixed grid of points would reward peaks between them."""
    signs = numbers(answer, 70, 70)
    if set(signs) - {1, -1}:
        raise Invalid("every coefficient must be 1 or -1")
    lags = {k: sum(a * b for a, b in zip(signs, signs[k:], strict=False)) for k in range(1, 70)}
    most_curvature = 2 * sum(k * k * abs(lag) for k, lag in lags.items())

    def power(angle: float) -> float:
        return 70 + 2 * math.fsum(lag * math.cos(k * angle) for k, lag in lags.items())

    # Halve every arc that could still hold the peak. The circle's other half is a mirror image.
    centres = [math.pi / 2]
    reach = math.pi / 2
    peak = 0.0
    while (slack := most_curvature * reach**2 / 2) > 1e-11:
        powers = {centre: power(centre) for centre in centres}
        peak = max(peak, *powers.values())
        reach /= 2
        kept = [centre for centre in centres if powers[centre] + slack >= peak]
        centres = [centre + side for centre in kept for side in (-reach, reach)]
    return round(math.sqrt(peak / 71), 10)


def heilbronn(answer: object) -> Fraction:
    if not (isinstance(answer, list) and len(answer) == 11):
        raise Invalid("the answer must be a list of exactly 11 points")
    points = [[*map(Fraction, numbers(row, 2, 2, f"point {n}"))] for n, row in enumerate(answer)]
    for n, (x, y) in enumerate(points):
        if x < 0 or y < 0 or x + y > 1:
            raise Invalid(f"point {n} is outside the triangle")
    return min(
        abs((bx - ax) * (cy - ay) - (by - ay) * (cx - ax))
        for (ax, ay), (bx, by), (cx, cy) in combinations(points, 3)
    )


PROBLEMS = {
    "min-overlap": min_overlap,
    "first-autocorrelation": first_autocorrelation,
    "second-autocorrelation": second_autocorrelation,
    "flat-polynomial": flat_polynomial,
    "heilbronn": heilbronn,
}


def main() -> None:
    try:
        print(float(PROBLEMS[sys.argv[1]](read())))
    except Invalid as error:
        sys.exit(f"Invalid: {error}.")


if __name__ == "__main__":
    main()
