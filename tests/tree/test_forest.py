"""The prediction kernels against a plain walk, by every way of reading rows; and the bootstrap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from cartcore import RandomForestRegressor
from cartcore.tree.forest import Forest
from cartcore.tree.sampling import Sampling


def walk(tree, row):
    node = 0
    while tree.feature[node] >= 0:
        x = row[tree.feature[node]]
        if np.isnan(x):
            goes_left = tree.missing_go_to_left[node]
        elif np.isnan(tree.threshold[node]):
            goes_left = (x in tree.levels_of(node)) == tree.levels_go_left[node]
        else:
            goes_left = x <= tree.threshold[node]
        node = node + 1 if goes_left else tree.children_right[node]
    return node


@pytest.mark.parametrize("n_levels", [0, 5, 62, 63, 64, 150])
@pytest.mark.parametrize("max_depth", [4, None])
def test_rows_reach_the_leaves_of_a_plain_walk(n_levels, max_depth):
    rng = np.random.default_rng(n_levels)
    X = rng.choice([-np.inf, -2, 0, 0, 1, 1 + 2**-40, 3, np.inf, np.nan], (1100, 4))
    X[:, 1] = np.arange(1100) % (n_levels or 7)
    model = RandomForestRegressor(5, max_depth=max_depth, max_features=2, random_state=0)
    model.set_params(categorical_features=[1] if n_levels else None, categorical_split="subset")
    trees = [tree.tree_ for tree in model.fit(X, rng.random(1100))]
    X[::9, 1], X[1::9, 1] = -1, np.nan
    X[:300] = X[:300].astype(np.float32)

    expected = np.array([[walk(tree, row) for tree in trees] for row in X])
    mixed = [X[:300, 0].astype(np.float32), *X[:300, 1:].T]
    for rows in X, np.asfortranarray(X), csr_array(X), X[:300].astype(np.float32), mixed, X[:1]:
        leaves = Forest.of(trees).apply(rows)
        assert_array_equal(leaves, expected[: len(leaves)])
        assert_array_equal(trees[0].apply(rows), expected[: len(leaves), 0])
    assert_array_equal(trees[0].apply(X[::-1]), expected[::-1, 0])


@pytest.mark.parametrize(
    "weights", [None, [1, 0, 3, 0.5, 20, 0], [1e308, 1e308, 0, 1e307, 1, 1e308], [5e-324] * 6]
)
def test_rows_are_drawn_in_proportion_to_their_weights(weights):
    shares = np.ones(6) if weights is None else np.divide(weights, max(weights))
    sampling = Sampling(6, 200_000, weights and np.array(weights, float))
    counts = sampling.counts(7)
    assert_array_equal(counts, np.bincount(sampling.rows(7), minlength=6))
    assert_allclose(counts / 200_000, shares / shares.sum(), atol=0.004)
    assert not counts[shares == 0].any()


def test_a_seed_gives_the_rows_that_saved_forests_drew():
    assert Sampling(1000, 4).rows(5).tolist() == [608, 989, 806, 394]
