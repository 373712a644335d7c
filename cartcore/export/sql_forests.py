"""A forest's answers as subqueries, which add up its trees in the order that `predict` does.

One long sum would pass every database's limit on the depth of an expression, and sums in brackets
would round otherwise. So a subquery is a chain of steps, each of which adds a few more trees.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from cartcore.estimators.fitted import FittedModel
from cartcore.export.parts import link_and_costs
from cartcore.export.sql_columns import SqlColumns
from cartcore.export.sql_links import Subquery, chosen_label, linked
from cartcore.export.sql_trees import MAX_NESTING, TreeCase, filled
from cartcore.tree import Tree

MOST_CLASSES = 400  # each is compared with all later ones, in one expression
_MAX_NESTING = MAX_NESTING - 2  # the subquery around a tree takes the rest
_TREES_PER_STEP = 10  # DuckDB's time to plan a sum grows with the cube of its length
_MOST_STEPS = 50  # MySQL joins at most 61 tables, and a link takes some


class Slot(NamedTuple):
    """One number of a node's value."""

    output: int
    code: int  # of a class; 0 for regression


def slots(fitted: FittedModel) -> list[list[Slot]]:
    """Those of each output."""
    widths = [len(labels) for labels in fitted.classes] or [1] * fitted.n_outputs
    return [[Slot(output, code) for code in range(width)] for output, width in enumerate(widths)]


def slot_case(tree: Tree, slot: Slot, columns: SqlColumns) -> TreeCase:
    return TreeCase(tree, columns, tree.value[:, slot.output, slot.code], _MAX_NESTING)


def forest_columns(fitted: FittedModel, columns: SqlColumns, as_labels: bool) -> Iterator[str]:
    """A column for the label of each output, or else for the number of each slot."""
    terms: dict[Slot, list[str]] = defaultdict(list)
    outputs, (link, costs) = slots(fitted), link_and_costs(fitted)
    for tree in fitted.forest.trees:
        for slot in chain(*outputs):
            terms[slot].append(_term(tree, slot, columns))
    for output, own in enumerate(outputs):
        # A label, or a calibrated probability, depends on the means of all the classes.
        for group in [own] if as_labels or link else [[slot] for slot in own]:
            query = Subquery(columns)
            answers = linked(query, _means(query, [terms[slot] for slot in group]), link)
            if as_labels:
                answers = [chosen_label(query, answers, fitted.classes[output], costs)]
            yield from map(query.select, answers)


def _term(tree: Tree, slot: Slot, columns: SqlColumns) -> str:
    values, double = tree.value[:, slot.output, slot.code], columns.dialect.double
    return filled(slot_case(tree, slot, columns).lines(), lambda leaf: double(float(values[leaf])))


def _means(query: Subquery, terms: list[list[str]]) -> list[str]:
    """The mean of each list of terms."""
    n_trees = len(terms[0])
    stride = max(_TREES_PER_STEP, math.ceil(n_trees / _MOST_STEPS))
    totals = [query.double(0.0)] * len(terms)
    for start in range(0, n_trees, stride):
        added = (own[start : start + stride] for own in terms)
        totals = query.step([" + ".join([t, *more]) for t, more in zip(totals, added, strict=True)])
    return query.step([f"{total} / {n_trees}" for total in totals])
