"""The one description of a tree's routing: text, rules, pictures and SQL are made from it.

`branches` turns one split into a `Condition` per child. `walk` visits every node with the condition
that leads to it, and `leaf_conditions` merges those along each path.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cartcore.tree.nodes import Tree
from cartcore.tree.notation import (
    Spelling,
    datetime_text,
    duration_text,
    exact_text,
    number_text,
    one_line,
)
from cartcore.tree.schema import Column, Level, Schema

OR_MISSING = " or missing"
AT_MOST, ABOVE = " <= ", " > "  # between a name and its bound


@dataclass(frozen=True, slots=True)
class Condition:
    """The values of one column that pass.

    A category passes if it is among `levels`, or if it is not when `negated`. Unseen levels pass
    only then. Any other value passes if `low < x <= high`. The bounds are the tree's own
    thresholds, in the units that `cartcore.tree.Tree` describes.

    Attributes:
        feature: The column's position.
        name: The column's name.
        column: Its `cartcore.tree.schema.Column`.
        missing: Whether a missing value passes.
        low: The lower bound, or None.
        high: The upper bound, or None.
        codes: A category's `levels`, as the tree numbers them.
        negated: Whether `levels` are the ones that do not pass.
    """

    feature: int
    name: str
    column: Column = field(repr=False)
    missing: bool
    low: float | None = None
    high: float | None = None
    codes: frozenset[int] = frozenset()
    negated: bool = False

    @property
    def levels(self) -> tuple[Level, ...]:
        """The levels that a category lists, or those in range of an ordered or boolean column."""
        if self.column.kind == "category":
            return tuple(self.column.levels[code] for code in sorted(self.codes))
        if not (scale := self._scale):
            return ()
        ranks = range(len(scale))
        start = None if self.low is None else bisect_right(ranks, self.low)
        return scale[start : None if self.high is None else bisect_right(ranks, self.high)]

    @property
    def passes_no_value(self) -> bool:
        if self.column.kind == "category":
            return not self.codes and not self.negated
        return self.low is not None and self.low >= (math.inf if self.high is None else self.high)

    @property
    def passes_every_value(self) -> bool:
        if self.column.kind == "category":
            return not self.codes and self.negated
        return self.low is None and self.high is None

    def __and__(self, other: "Condition") -> "Condition":
        """What passes both conditions, which must be on the same column."""
        if self.negated and other.negated:
            codes = self.codes | other.codes
        elif self.negated or other.negated:
            codes = other.codes - self.codes if self.negated else self.codes - other.codes
        else:
            codes = self.codes & other.codes
        return replace(
            self,
            missing=self.missing and other.missing,
            low=max((low for low in (self.low, other.low) if low is not None), default=None),
            high=min((high for high in (self.high, other.high) if high is not None), default=None),
            codes=codes,
            negated=self.negated and other.negated,
        )

    def __str__(self) -> str:
        return self.text()

    def text(self, spell: Spelling = exact_text, most_levels: int | None = None) -> str:
        """Such as `2.5 < width <= 4 or missing`. Levels past `most_levels` are only counted."""
        return self._values_text(spell, most_levels) + OR_MISSING * self.says_or_missing

    @property
    def says_or_missing(self) -> bool:
        return self.missing and not self.passes_no_value

    def shorter_side(self, earlier: "Condition | None" = None) -> "Condition":
        """For a reader: a category's condition by the fewer of the levels on its two sides.

        The result agrees with this one on every level of training that passes `earlier`.
        """
        if self.column.kind != "category":
            return self
        earlier = earlier or replace(self, codes=frozenset(), negated=True)
        n_levels = len(self.column.levels)
        n_arriving = n_levels - len(earlier.codes) if earlier.negated else len(earlier.codes)
        n_others = n_arriving - len(self.codes)
        if n_others > len(self.codes) or (n_others == len(self.codes) and not self.negated):
            return self
        arriving = frozenset(range(n_levels)) - earlier.codes if earlier.negated else earlier.codes
        return replace(self, codes=arriving - self.codes, negated=not self.negated)

    def _values_text(self, spell: Spelling, most_levels: int | None) -> str:
        name = one_line(self.name)
        if self.passes_no_value:
            return f"{name} is missing"
        if self.passes_every_value:
            return f"{name} is present"
        levels = self.levels
        if len(levels) == 1:
            return f"{name} {'!=' if self.negated else '='} {levels[0]!r}"
        if self.column.kind == "category":
            listed = ", ".join(map(repr, levels[:most_levels]))
            if most_levels is not None and len(levels) > most_levels:
                listed += f" and {len(levels) - most_levels:,} more"
            return f"{name} {'not in' if self.negated else 'in'} {{{listed}}}"
        low = None if self.low is None else self._bound(self.low, spell)
        high = None if self.high is None else self._bound(self.high, spell)
        if high is None:
            return f"{name}{ABOVE}{low}"
        return f"{name}{AT_MOST}{high}" if low is None else f"{low} < {name}{AT_MOST}{high}"

    @property
    def _scale(self) -> tuple[Level, ...]:
        return (False, True) if self.column.kind == "boolean" else self.column.levels

    def _bound(self, threshold: float, spell: Spelling) -> str:
        if self._scale:
            return repr(self._scale[math.floor(threshold)])
        return quantity_text(threshold, self.column, spell)


def quantity_text(number: float, column: Column, spell: Spelling = number_text) -> str:
    """A number of the tree's, as the date, duration or number that it stands for."""
    if column.kind == "datetime":
        return datetime_text(number) + " UTC" * column.zoned
    return duration_text(number) if column.kind == "duration" else spell(number)


def conjunction(
    conditions: Iterable[Condition],
    spelling: Callable[[int], Spelling] = lambda _: exact_text,
    most_levels: int | None = None,
) -> str:
    """The conditions with `and` between them. spelling(feature) writes a feature's numbers."""
    texts = (
        (asked.text(spelling(asked.feature), most_levels), asked.says_or_missing)
        for asked in conditions
    )
    return " and ".join(f"({text})" if has_or else text for text, has_or in texts)


def feature_name(schema: Schema, feature: int) -> str:
    """The column's own name, or x0, x1, ... if it had none."""
    name = schema.columns[feature].name
    return f"x{feature}" if name is None else name


class Branch(NamedTuple):
    child: int
    condition: Condition


def branches(tree: Tree, schema: Schema, node: int, brief: bool = False) -> list[Branch]:
    """The left and the right child of a node, each with its condition. A leaf has none.

    Any value passes exactly one of the two, even a missing one or a level that training never saw.
    But `brief` conditions, which are for a reader, pass a missing value only if the split met some.
    """
    feature = int(tree.feature[node])
    if feature < 0:
        return []
    about = feature, feature_name(schema, feature), schema.columns[feature]
    tells_gaps = not brief or bool(had_gaps(tree, np.array(node)))
    missing_left = tells_gaps and bool(tree.missing_go_to_left[node])
    missing_right = tells_gaps and not missing_left
    threshold = float(tree.threshold[node])
    if math.isnan(threshold):
        codes = frozenset(tree.levels_of(node).tolist())
        listed_left = bool(tree.levels_go_left[node])
        left = Condition(*about, missing_left, codes=codes, negated=not listed_left)
        right = Condition(*about, missing_right, codes=codes, negated=listed_left)
    else:
        left = Condition(*about, missing_left, high=None if threshold == math.inf else threshold)
        right = Condition(*about, missing_right, low=threshold)
    return [Branch(node + 1, left), Branch(int(tree.children_right[node]), right)]


class Visit(NamedTuple):
    node: int
    depth: int
    condition: Condition | None  # what leads here from the parent; None at the root
    branches: list[Branch]  # empty at a leaf


def walk(tree: Tree, schema: Schema, brief: bool = False) -> Iterator[Visit]:
    """Every node in preorder, which is the order of their numbers."""
    stack: list[tuple[int, int, Condition | None]] = [(0, 0, None)]
    while stack:
        node, depth, condition = stack.pop()
        children = branches(tree, schema, node, brief)
        yield Visit(node, depth, condition, children)
        stack += [(child, depth + 1, asked) for child, asked in reversed(children)]


def leaf_conditions(
    tree: Tree, schema: Schema, brief: bool = False
) -> Iterator[tuple[int, tuple[Condition, ...]]]:
    """Each leaf from left to right, with what `conditions_to` gives for it.

    `brief` conditions are for a reader: they speak only of the gaps and levels that training had.
    """
    waiting: dict[int, dict[int, Condition]] = {0: {}}
    for visit in walk(tree, schema, brief):
        asked = waiting.pop(visit.node)
        for child, condition in visit.branches:
            waiting[child] = narrowed(asked, condition)
        if not visit.branches:
            merged = asked.values()
            yield visit.node, tuple(map(Condition.shorter_side, merged) if brief else merged)


def had_gaps(tree: Tree, splits: np.ndarray) -> np.ndarray:
    """Whether each split is known to have met missing values in training."""
    return (
        np.zeros(splits.shape, bool) if tree.saw_missing is None else tree.saw_missing[splits] != 0
    )


def conditions_to(tree: Tree, schema: Schema, node: int) -> tuple[Condition, ...]:
    """What a row must pass to reach a node: one condition per column, in the order first asked."""
    asked: dict[int, Condition] = {}
    for parent, child in pairwise(path_to(tree, node)):
        asked = narrowed(asked, dict(branches(tree, schema, parent))[child])
    return tuple(asked.values())


def narrowed(asked: dict[int, Condition], condition: Condition) -> dict[int, Condition]:
    """The conditions by feature, with one more merged in."""
    earlier = asked.get(condition.feature)
    return asked | {condition.feature: condition if earlier is None else earlier & condition}


def path_to(tree: Tree, node: int) -> list[int]:
    """The nodes from the root down to `node`, both included."""
    path = [0]
    while path[-1] != node:
        right = int(tree.children_right[path[-1]])
        path.append(right if node >= right else path[-1] + 1)  # nodes are in preorder
    return path
