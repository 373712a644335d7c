"""From the means of a forest's trees to its answers, in SQL. tuning/links.py has the formulas."""

import numpy as np

from cartcore._core.tuning import TIE_TOLERANCE
from cartcore.export.sql_columns import SqlColumns
from cartcore.export.sql_dialects import Step
from cartcore.tuning.links import Floor, Link

_LEAST_POWER = 1e-250  # PostgreSQL stops at an underflow, and the floors hide what is smaller


class Subquery:
    """A value that is worked out in steps. Each can read only the names of the one before it."""

    def __init__(self, columns: SqlColumns) -> None:
        self.columns, self.double = columns, columns.dialect.double
        self._steps: list[Step] = []

    def step(self, expressions: list[str]) -> list[str]:
        """Names for the expressions."""
        stem = f"{self.columns.free_prefix}{len(self._steps)}"
        self._steps.append({f"{stem}_{at}": text for at, text in enumerate(expressions)})
        return list(self._steps[-1])

    def select(self, answer: str) -> str:
        if checks := self.columns.checks:
            answer = "\n".join(["CASE", *checks, f"  ELSE {answer}", "END"])
        return self.columns.dialect.subquery(self._steps, answer, self.columns.free_prefix)


def linked(query: Subquery, means: list[str], link: Link) -> list[str]:
    if link is None:
        return means
    if isinstance(link, Floor):
        return _at_least(query, means, [link.least])
    least, power = query.double(_LEAST_POWER ** (1 / link.power)), query.double(link.power)
    amounts = [
        f"CASE WHEN {mean} > {least} THEN {query.double(factor)} * POWER({mean}, {power}) "
        f"ELSE {query.double(0.0)} END"
        for mean, factor in zip(means, link.factors.tolist(), strict=True)
    ]
    shares = _normalised(query, query.step(amounts))
    return _normalised(query, _at_least(query, shares, link.floors.tolist()))


def _at_least(query: Subquery, values: list[str], floors: list[float]) -> list[str]:
    pairs = zip(values, map(query.double, floors), strict=True)
    return query.step([f"CASE WHEN {x} > {floor} THEN {x} ELSE {floor} END" for x, floor in pairs])


def _normalised(query: Subquery, amounts: list[str]) -> list[str]:
    *amounts, total = query.step([*amounts, " + ".join(amounts)])
    return query.step([f"{amount} / {total}" for amount in amounts])


def chosen_label(
    query: Subquery, shares: list[str], labels: np.ndarray, costs: np.ndarray | None
) -> str:
    """As `choose_classes` does: the first label that no later one beats."""
    scores, beats = shares, "{} >= {}"
    if costs is not None:
        products = (map("{} * {}".format, shares, map(query.double, c)) for c in costs.T.tolist())
        scores = query.step(list(map(" + ".join, products)))
        beats = "{} <= {} * " + query.double(1 + TIE_TOLERANCE)
    lines = []
    for code, label in enumerate(labels):
        tests = [beats.format(scores[code], other) for other in scores[code + 1 :]] or ["1 = 1"]
        lines.append(f"  WHEN {' AND '.join(tests)} THEN {query.columns.dialect.literal(label)}")
    return "\n".join(["CASE", *lines, "END"])
