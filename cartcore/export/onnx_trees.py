"""The leaf that a row reaches in each tree, found by ONNX's TreeEnsemble.

Older releases of onnxruntime turn a set into a chain of tests, with a copy of the subtree under
each, so that nested sets exhaust the memory. They and the reference evaluator also recurse on a
tree's depth. A subtree that would make too many copies, or lie too deep, is therefore deferred to
a further TreeEnsemble: the next stage. A leaf stands in for it, whose negative weight is the
subtree's ticket.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cartcore.export.onnx_graph import Graph
from cartcore.export.onnx_inputs import set_members
from cartcore.tree import Tree

_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6
_MOST_DEPTH = 512  # tests on one path of a stage, where a set counts as one for each member
_LARGEST_SET = _MOST_DEPTH // 2
_COPIES_PER_SET, _COPIES_PER_MODEL = 64, 2**18  # the nodes that may be copied: whichever is more


class _Split(NamedTuple):
    """Each child is a node's number, another `_Split`, or a leaf's weight as a float."""

    feature: int
    bound: float
    codes: Sequence[int]  # if there are any, they are asked for in place of `x <= bound`
    takes_missing: bool
    yes: Any
    no: Any


def find_leaves(graph: Graph, trees: Sequence[Tree], features: str, used: Sequence[int]) -> str:
    """An int64 matrix, in which column t is the rank of a row's leaf among those of tree t.

    `features` has a column for each of the `used` features, which ascend.
    """
    n_sets = sum(int((np.diff(tree.level_offsets) > 1).sum()) for tree in trees)
    most_copies = max(_COPIES_PER_SET, _COPIES_PER_MODEL // max(n_sets, 1))
    stages: dict[int, _Stage] = defaultdict(_Stage)
    for target, tree in enumerate(trees):
        nodes = _nodes(tree, np.searchsorted(used, tree.feature))
        deferred = _deferred(tree, nodes, most_copies)
        stage, ticket_column = 0, len(used) + target
        waiting = stages[0].add(target, 0, nodes, deferred)
        while waiting:
            stage += 1
            by_ticket = _search(ticket_column, sorted((t, nodes[at]) for at, t in waiting.items()))
            root = _Split(ticket_column, -1, (), False, by_ticket, 0.0)  # no: a leaf was reached
            waiting = stages[stage].add(target, root, nodes, deferred)

    first, *later = (stage.attributes(len(trees)) for stage in stages.values())
    found = graph.apply("TreeEnsemble", features, **first)
    for attributes in later:
        with_tickets = graph.apply("Concat", features, found, axis=1)
        further = graph.apply("TreeEnsemble", with_tickets, **attributes)
        found = graph.apply("Where", graph.apply("Less", found, 0.0), further, found)
    return graph.cast(found, np.int64)


def ensemble_bytes(trees: Sequence[Tree]) -> int:
    """A close upper bound on what `find_leaves` adds to the model, found without making it."""
    n_leaves = n_codes = 0
    for tree in trees:
        set_sizes = np.diff(tree.level_offsets)
        sets = np.flatnonzero(set_sizes > 1)
        listed = np.where(tree.levels_go_left[sets], sets + 1, tree.children_right[sets])
        n_copied = int(np.count_nonzero(tree.feature[listed] >= 0))
        n_long = (tree.n_leaves + len(tree.levels)) // _LARGEST_SET
        # A deferred subtree adds a leaf and a split. A long path or a large set adds a few.
        n_leaves += tree.n_leaves + 1 + n_copied + 8 * n_long
        n_codes += len(tree.levels) + int(np.count_nonzero(set_sizes))
    node_id, feature, target, flag = map(
        _integer_bytes, (n_leaves, trees[0].n_features + len(trees), len(trees), 1)
    )
    split, leaf = 1 + 8 + feature + 2 * node_id + 3 * flag, 8 + target
    return n_leaves * (split + leaf) + 8 * n_codes


def _integer_bytes(number: int) -> int:
    """Protobuf writes a tag, and then seven bits to a byte."""
    return 1 + math.ceil(number.bit_length() / 7)


def _nodes(tree: Tree, columns: np.ndarray) -> list[Any]:
    """For each node its `_Split`, or its rank among the leaves as a float."""
    nodes = (np.cumsum(tree.feature < 0, dtype=float) - 1).tolist()
    splits = np.flatnonzero(tree.feature >= 0)
    arrays = columns, tree.threshold, tree.missing_go_to_left, tree.children_right
    for node, feature, bound, missing_left, right in zip(
        splits.tolist(), *(array[splits].tolist() for array in arrays), strict=True
    ):
        codes: Sequence[int] = ()
        asks_left = True
        if math.isnan(bound):
            codes, bound = set_members(tree.levels_of(node)).tolist(), math.inf
            # ONNX asks "in these codes?", but never of no codes: then it asks "present?".
            asks_left = bool(tree.levels_go_left[node]) == bool(codes)
        yes, no = (node + 1, right) if asks_left else (right, node + 1)
        nodes[node] = _Split(feature, bound, codes, missing_left == asks_left, yes, no)
    return nodes


def _deferred(tree: Tree, nodes: list[Any], most_copies: int) -> set[int]:
    """The splits whose subtrees belong to a later stage than their parents."""
    deferred: set[int] = set()
    if not len(tree.levels) and tree.max_depth <= _MOST_DEPTH:
        return deferred
    # Those of each subtree within its stage, once its sets have become chains.
    sizes, depths = [1] * len(nodes), [0] * len(nodes)
    for node in np.flatnonzero(tree.feature >= 0)[::-1].tolist():
        split = nodes[node]
        n_tests = max(len(split.codes), 1)
        depth = min(n_tests, _LARGEST_SET)
        for child, n_copies in (split.yes, n_tests - 1), (split.no, 0):
            if depths[child] and (
                n_tests > _LARGEST_SET  # each of its parts leads to both children
                or n_copies * (sizes[child] - 1) > most_copies
                or depth + depths[child] > _MOST_DEPTH
            ):
                deferred.add(child)
                sizes[child], depths[child] = 1, 0
        sizes[node] = n_tests * (1 + sizes[split.yes]) + sizes[split.no]
        depths[node] = depth + max(depths[split.yes], depths[split.no])
    return deferred


def _search(feature: int, choices: list[tuple[float, _Split]]) -> _Split:
    """A binary search among (upper bound, subtree) pairs, which ascend. NaN takes the last."""
    if len(choices) == 1:
        return choices[0][1]
    half = len(choices) // 2
    lower, upper = _search(feature, choices[:half]), _search(feature, choices[half:])
    return _Split(feature, choices[half - 1][0], (), False, lower, upper)


def _in_parts(split: _Split) -> _Split:
    """The same question, as a search among sets that are small enough."""
    codes = sorted(split.codes)
    parts = (codes[at : at + _LARGEST_SET] for at in range(0, len(codes), _LARGEST_SET))
    return _search(split.feature, [(part[-1], split._replace(codes=part)) for part in parts])


class _Stage:
    """The attributes of one TreeEnsemble. Splits and leaves are numbered apart."""

    def __init__(self) -> None:
        self._lists: dict[str, list[Any]] = defaultdict(list)
        # Older releases of onnxruntime take a root for a leaf if its children have the same number.
        # With two spare leaves first, a leaf's number is always the greater.
        self._lists.update(leaf_weights=[0.0, 0.0], leaf_targetids=[0, 0])

    def add(self, target: int, root: Any, nodes: list[Any], deferred: set[int]) -> dict[int, float]:
        """Add a tree, and return the tickets of the nodes that it leaves to the next stage."""
        lists = self._lists
        waiting: dict[int, float] = {}
        weights, modes = lists["leaf_weights"], lists["nodes_modes"]
        yes_side, no_side = (
            (lists[f"nodes_{side}nodeids"], lists[f"nodes_{side}leafs"])
            for side in ("true", "false")
        )
        if len(nodes) == 1:  # a tree must have a split, with two leaves of its own
            root = _Split(0, 0.0, (), False, 0.0, 0.0)
        lists["tree_roots"].append(len(modes))
        # The reference evaluator hands out the sets in preorder, with the yes side first.
        stack: list[tuple[Any, Any, int]] = [(root, ([0], [0]), 0)]
        while stack:
            node, (ids, leaf_flags), parent = stack.pop()
            if isinstance(node, int):
                ticket = -1.0 - len(waiting)
                node = waiting.setdefault(node, ticket) if node in deferred else nodes[node]
            if isinstance(node, float):
                ids[parent], leaf_flags[parent] = len(weights), 1
                weights.append(node)
                continue
            if len(node.codes) > _LARGEST_SET:
                node = _in_parts(node)
            ids[parent] = at = len(modes)
            modes.append(_BRANCH_MEMBER if node.codes else _BRANCH_LEQ)
            lists["nodes_featureids"].append(node.feature)
            lists["nodes_splits"].append(node.bound)
            lists["nodes_missing_value_tracks_true"].append(int(node.takes_missing))
            if node.codes:
                lists["membership_values"] += [*node.codes, math.nan]
            for values in yes_side + no_side:
                values.append(0)
            stack += [(node.no, no_side, at), (node.yes, yes_side, at)]
        lists["leaf_targetids"] += [target] * (len(weights) - len(lists["leaf_targetids"]))
        return waiting

    def attributes(self, n_targets: int) -> dict[str, Any]:
        attributes: dict[str, Any] = self._lists | {"n_targets": n_targets}
        attributes["nodes_modes"] = np.array(attributes["nodes_modes"], np.uint8)
        for name in attributes.keys() & {"nodes_splits", "leaf_weights", "membership_values"}:
            attributes[name] = np.array(attributes[name], float)
        return attributes
