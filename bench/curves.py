"""A sweep's time against rows, features and classes, and the exponent that fits each curve."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import mode
from typing import NamedTuple

import numpy as np

from results import Results, matches

AXES = ["rows", "features", "classes"]


class Curve(NamedTuple):
    step: str  # what was timed
    axis: str
    held: str  # the other axes' values, in words
    contender: str
    sizes: list[int]
    seconds: list[float]

    @property
    def exponent(self) -> float:
        """The k of time = c * size ** k, by least squares on the logarithms."""
        return float(np.polyfit(np.log(self.sizes), np.log(self.seconds), 1)[0])


def find_curves(results: Results) -> Iterator[Curve]:
    """Along each axis, with the others at the values that the sweep held them at."""
    points = {case: facts for case, facts in results.facts.items() if matches(case, "sweep")}
    if not points:
        return
    centre = {axis: mode(facts[axis] for facts in points.values()) for axis in AXES}
    for axis in AXES:
        held = {other: centre[other] for other in AXES if other != axis}
        words = ", ".join(f"{n:,} {name}" if n else "regression" for name, n in held.items())
        lines: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
        for case, facts in points.items():
            if facts[axis] and held.items() <= facts.items():  # regression has no classes to plot
                for contender, seconds in results.seconds(case).items():
                    lines[facts["step"], contender][facts[axis]] = seconds
        for (step, contender), line in lines.items():
            if len(sizes := sorted(line)) > 1:
                yield Curve(step, axis, words, contender, sizes, [line[size] for size in sizes])


def print_exponents(curves: list[Curve]) -> None:
    print("\nfitted exponents: time grows as the size to this power")
    for curve in curves:
        print(f"  {curve.step:28}{curve.axis:10}{curve.contender:30}{curve.exponent:6.2f}")
