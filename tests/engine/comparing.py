"""Assertions about fitted trees."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

SPLIT_FIELDS = ["children_left", "children_right", "feature", "threshold", "missing_go_to_left"]
SPLIT_FIELDS += ["levels", "level_offsets", "levels_go_left", "saw_missing"]
SUM_FIELDS = ["n_node_samples", "weighted_n_node_samples", "impurity", "value", "gain_share"]


def assert_same_splits(model, expected, fields=SPLIT_FIELDS):
    for name in fields:
        assert_array_equal(getattr(model.tree_, name), getattr(expected.tree_, name), name)


def assert_same_bits(model, expected):
    assert_same_splits(model, expected, SPLIT_FIELDS + SUM_FIELDS)


def assert_same_tree(model, expected, fields=SUM_FIELDS):
    """The same splits, and sums that differ by rounding at most."""
    assert_same_splits(model, expected)
    for name in fields:
        found, wanted = getattr(model.tree_, name), getattr(expected.tree_, name)
        assert_allclose(found, wanted, rtol=1e-9, atol=1e-12, err_msg=name)


def assert_matches_oracle(problem):
    """Every way of fitting gives the oracle's splits exactly, and its sums to rounding."""
    oracle = problem.oracle()
    nodes = oracle.grow()
    splits = [index for index, node in enumerate(nodes) if node.children]
    expected = [(index, *nodes[index].cut[:3]) for index in splits]
    values = [oracle.bounded_value(node) for node in nodes]
    for model in problem.fit_every_way():
        tree = model.tree_
        found = [
            (index, tree.feature[index], tree.threshold[index], tree.missing_go_to_left[index])
            for index in np.flatnonzero(tree.children_left >= 0)
        ]
        assert found == expected, model
        assert_allclose(tree.value, values, rtol=1e-10, atol=1e-12)
        assert_sums_match(model, oracle, nodes)


def assert_sums_match(model, oracle, nodes):
    tree = model.tree_
    weights = np.array([oracle.w[node.rows].sum() for node in nodes])
    assert tree.n_node_samples.tolist() == [len(node.rows) for node in nodes]
    assert_allclose(tree.weighted_n_node_samples, weights, rtol=1e-12)
    assert_allclose(tree.impurity * weights, [node.loss for node in nodes], rtol=1e-9, atol=1e-12)


def nodes_as_routed(model, oracle):
    """The oracle's view of each node of a fitted tree: the rows that reach it, and its best cut."""
    reached = model.decision_path(oracle.X).toarray().astype(bool) & (oracle.w > 0)[:, None]
    depths = model.tree_.depths()
    return [oracle.node(np.flatnonzero(rows), d) for rows, d in zip(reached.T, depths, strict=True)]


def gain_taken(model, nodes, index):
    left, right = model.tree_.children_left[index], model.tree_.children_right[index]
    return nodes[index].loss - nodes[left].loss - nodes[right].loss


def assert_every_gain_is_the_best(problem, ways):
    """Tied subsets may differ from the oracle's, so judge each node on the rows that reach it."""
    oracle = problem.oracle()
    for way in ways:
        model = problem.fit(*way)
        nodes = nodes_as_routed(model, oracle)
        assert_sums_match(model, oracle, nodes)
        for index, node in enumerate(nodes):
            assert (model.tree_.children_left[index] >= 0) == (node.cut is not None)
            if node.cut:
                assert model.tree_.feature[index] == node.cut.feature
                assert gain_taken(model, nodes, index) >= node.gain - 2e-12 * node.loss
