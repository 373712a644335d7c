"""Model trees against a search that calls lstsq on both sides of every cut."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cartcore import ModelTreeRegressor
from oracle import Oracle
from problems import as_if_large


class LinearOracle(Oracle):
    """The terms are the numeric columns, with their training means in place of NaN."""

    def __post_init__(self):
        super().__post_init__()
        terms = np.ma.masked_invalid(np.delete(self.X, self.categorical_features, axis=1))
        fill = np.ma.average(terms, axis=0, weights=self.w).filled(0)
        self.design = np.c_[np.ones(len(terms)), np.where(terms.mask, fill, terms.data)]

    def losses(self, rows, sides):
        return np.array([self.squared_error(rows[side]) for side in sides])

    def squared_error(self, rows):
        root = np.sqrt(self.w[rows])
        A, b = self.design[rows] * root[:, None], self.y[rows] * root
        return np.sum((A @ np.linalg.lstsq(A, b, rcond=1e-11)[0] - b) ** 2)


class RationalOracle(LinearOracle):
    """No rounding at all, for data on which lstsq itself cannot be trusted."""

    def squared_error(self, rows):
        exact = np.vectorize(Fraction)
        columns = exact(np.c_[self.design[rows], self.y[rows]])
        products = columns.T * exact(self.w[rows]) @ columns
        for k in range(len(products) - 1):
            if products[k, k]:
                products = products - np.outer(products[k], products[k] / products[k, k])
        return float(products[-1, -1])


def fit_every_way(X, y, weights, **parameters):
    """The textbook tree, which neither the screen nor threads may change."""

    def fit(**way):
        return ModelTreeRegressor(ridge=0.0, clip=False, **way, **parameters).fit(X, y, weights)

    model = fit(search="sorted", n_jobs=1)
    with as_if_large():
        for other in fit(n_jobs=1), fit(n_jobs=3):
            assert_array_equal(other.apply(X), model.apply(X))
            assert_array_equal(other.tree_.threshold, model.tree_.threshold)
    return model


def assert_every_split_is_best(kind, X, y, weights, tolerance=1e-9, **parameters):
    model, oracle = (
        fit_every_way(X, y, weights, **parameters),
        kind(X, y, weights, "", **parameters),
    )
    tree, depths = model.tree_, model.tree_.depths()
    reached = model.decision_path(X).toarray().T.astype(bool) & (oracle.w > 0)
    nodes = [oracle.node(np.flatnonzero(r), d) for r, d in zip(reached, depths, strict=True)]
    errors = oracle.w * (model.predict(X) - y) ** 2
    for index, node in enumerate(nodes):
        rounding = 1e-22 * oracle.w[node.rows] @ y[node.rows] ** 2
        loss = pytest.approx(node.loss, rel=tolerance, abs=rounding)
        assert tree.impurity[index] * tree.weighted_n_node_samples[index] == loss
        if tree.children_left[index] < 0:
            assert node.cut is None or node.loss <= rounding
            assert errors[node.rows].sum() == loss
        else:
            gain = node.loss - nodes[index + 1].loss - nodes[tree.children_right[index]].loss
            assert gain == pytest.approx(node.gain, rel=0, abs=tolerance * node.loss + rounding)
    return model, oracle


def bent(rng, n):
    """A smooth column, one with ties and one of few values; a signal that may be absent."""
    X = np.c_[rng.normal(size=n), rng.normal(size=n).round(1), rng.integers(0, 5, n)]
    signal = abs(X[:, 0] - 0.5) + X[:, 1] * (X[:, 2] % 2)
    return X, rng.choice([0, 1, 30]) * signal + rng.normal(size=n)


@pytest.mark.parametrize("seed", range(48))
def test_small_trees_with_weights_gaps_and_categories(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(10, 120))
    X, y = bent(rng, n)
    X[rng.random(X.shape) < rng.choice([0, 0, 0.2, 0.6], 3)] = np.nan
    weights = [None, rng.lognormal(size=n), np.r_[1.0, rng.integers(0, 4, n - 1)]][seed % 3]
    assert_every_split_is_best(
        LinearOracle,
        X,
        y,
        weights,
        max_depth=int(rng.integers(1, 5)),
        min_samples_leaf=int(rng.choice([1, 2, 5, 12])),
        min_weight_fraction_leaf=float(rng.choice([0, 0, 0.1])),
        categorical_features=[2] if seed % 2 else [],
        categorical_split=str(rng.choice(["subset", "one_vs_rest"])),
    )


@pytest.mark.parametrize(("n", "depth", "gaps"), [(400, 3, 0.1), (1000, 2, 0), (3000, 1, 0.05)])
def test_skipped_stretches_hide_no_better_cut(n, depth, gaps):
    rng = np.random.default_rng(n)
    X, y = bent(rng, n)
    X[rng.random(X.shape) < gaps] = np.nan
    weights = rng.lognormal(size=n) if gaps else None
    assert_every_split_is_best(LinearOracle, X, y, weights, max_depth=depth, min_samples_leaf=20)


def test_best_first_growth_takes_the_greatest_gains():
    X, y = bent(np.random.default_rng(1), 120)
    limits = {"max_depth": None, "max_leaf_nodes": 5, "min_samples_leaf": 10}
    nodes = LinearOracle(X, y, None, "", **limits).grow()
    tree = fit_every_way(X, y, None, **limits).tree_
    assert tree.n_node_samples.tolist() == [len(node.rows) for node in nodes]
    assert_allclose(tree.impurity * tree.n_node_samples, [node.loss for node in nodes])


def far_clusters(rng, X, y):
    return X + 1e7 * rng.integers(0, 2, (len(y), 1)), y, None


def outlier_in_x(rng, X, y):
    X[0, 0] = 1e9
    return X, y, None


def outlier_in_y(rng, X, y):
    y[0] = 1e9
    return X, y, None


def weights_over_20_orders(rng, X, y):
    return X, y, 10 ** rng.uniform(-10, 10, len(y))


def nearly_collinear(rng, X, y):
    return np.c_[X[:, 0], X[:, 0] + 1e-7 * X[:, 1]], y, None


HARD = [far_clusters, outlier_in_x, outlier_in_y, weights_over_20_orders, nearly_collinear]


def check_hard_case(harden, seed, n=24, tolerance=1e-6):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    X, y, weights = harden(rng, X, abs(X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, n))
    assert_every_split_is_best(
        RationalOracle, X, y, weights, tolerance, max_depth=2, min_samples_leaf=4
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("harden", HARD)
def test_ill_conditioned_data_against_exact_arithmetic(harden, seed):
    check_hard_case(harden, seed)
