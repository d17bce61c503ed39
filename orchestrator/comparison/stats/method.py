"""The methods by which comparisons are decided. A comparison keeps the one that it began with."""

from typing import Literal

# "means" is the first release's: a test of the means of each run's best over all its scorings.
# "ranks" is a test of ranks, of each run's best over the scorings that every arm has alike.
Method = Literal["means", "ranks"]
