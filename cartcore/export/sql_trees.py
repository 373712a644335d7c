"""One tree as nested CASEs, in which a row takes about one test for each split above its leaf."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cartcore.export.sql_columns import SqlColumns
from cartcore.tree import Tree
from cartcore.tree.conditions import Condition, branches, narrowed

MAX_NESTING = 7  # of CASE within CASE: at 9, SQLite's parser overflows on a time's expression
_MAX_REPEATS = 16  # of a test, before it is worth a CASE of its own: it may list many levels


class Line(NamedTuple):
    text: str
    leaf: int | None = None  # the one whose answer ends the line


def filled(lines: Iterable[Line], answer: Callable[[int], str]) -> str:
    """The text of the lines, with answer(leaf) for each leaf."""
    return "\n".join(text if leaf is None else text + answer(leaf) for text, leaf in lines)


class _Subtree(NamedTuple):
    node: int
    nesting: int  # the number of CASEs around it
    tests: tuple[str, ...]  # what leads to it within the innermost one
    n_repeats: int  # the splits below the first of those tests, which each write it again
    ranges: dict[int, Condition]  # what is left of each ordered column


class TreeCase:
    """A subtree whose leaves all have the same item of `values` is written as its last leaf.

    The first WHEN that holds wins, so the larger child of a split needs no test and no CASE of its
    own. Only the smaller child nests, and that happens at most log2(leaves) times on a path.
    """

    def __init__(
        self,
        tree: Tree,
        columns: SqlColumns,
        values: np.ndarray | None = None,
        max_nesting: int = MAX_NESTING,
    ) -> None:
        self._tree, self._columns, self._max_nesting = tree, columns, max_nesting
        nodes, leaves = np.arange(tree.node_count), np.flatnonzero(tree.feature < 0)
        self._last_leaves = tree.subtree_ends(nodes) - 1
        at_leaves = leaves if values is None else values[leaves]
        changes = np.cumsum(np.append(False, at_leaves[1:] != at_leaves[:-1]))
        first, last = leaves.searchsorted(nodes), leaves.searchsorted(self._last_leaves)
        splits_before = np.cumsum(np.append(0, changes[first] != changes[last]))
        # Per node, the number of leaves that its subtree is written with.
        self.n_leaves = 1 + splits_before[self._last_leaves] - splits_before[:-1]

    def lines(self, opening: Sequence[str] = ()) -> Iterator[Line]:
        """`opening` are WHENs that come before the tree's own."""
        yield from map(Line, ["CASE", *opening])
        if self.n_leaves[0] == 1:
            yield from (Line("  WHEN 1 = 1 THEN ", int(self._last_leaves[0])), Line("END"))
            return
        stack: list[_Subtree | Line] = [Line("END"), _Subtree(0, 1, (), 0, {})]
        while stack:
            if isinstance(top := stack.pop(), Line):
                yield top
                continue
            indent = "  " * top.nesting
            start = indent + (f"WHEN {' AND '.join(top.tests)} THEN " if top.tests else "ELSE ")
            if self.n_leaves[top.node] == 1:
                yield Line(start, int(self._last_leaves[top.node]))
            elif self._is_worth_a_case(top):
                yield Line(start + "CASE")
                nested = top._replace(nesting=top.nesting + 1, tests=(), n_repeats=0)
                stack += [Line(indent + "END"), nested]
            else:
                stack += self._larger_and_smaller(top)

    def _is_worth_a_case(self, subtree: _Subtree) -> bool:
        """Until there is nesting to spare for the whole subtree, tests are joined with AND."""
        spare = self._max_nesting - subtree.nesting
        is_long_chain = spare > 0 and subtree.n_repeats >= _MAX_REPEATS
        needed = math.log2(self.n_leaves[subtree.node] - 0.5)
        return is_long_chain or len(subtree.tests) * spare >= needed

    def _larger_and_smaller(self, parent: _Subtree) -> tuple[_Subtree, _Subtree]:
        n_repeats = parent.n_repeats + bool(parent.tests)
        sides = []
        for child, condition in branches(self._tree, self._columns.schema, parent.node):
            ranges = parent.ranges
            if condition.column.kind == "ordered":  # list only the levels that can come this far
                ranges = narrowed(ranges, condition)
            subtree = parent._replace(node=child, n_repeats=n_repeats, ranges=ranges)
            sides.append((subtree, ranges.get(condition.feature, condition), condition.missing))
        sides.sort(key=lambda side: self.n_leaves[side[0].node])
        (small, asked, takes_missing), (large, otherwise, _) = sides
        column = self._columns[asked.feature]
        # A test is NULL or false for a missing value, so it is put to the side that takes none.
        if takes_missing:
            test = f"NOT COALESCE({column.test(otherwise)}, 1 = 0)"
        else:
            test = column.test(asked)
        return large, small._replace(tests=(*parent.tests, test))
