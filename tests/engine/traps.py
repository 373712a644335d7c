"""Data made to break the screen's bounds. Each trap alters a plain problem."""

import numpy as np

from oracle import CLASS_CRITERIA
from problems import Problem, make_target

ROWS = 5000  # about twenty to a bucket


def cut_deep_inside_a_bucket(rng, p):
    """Two adjacent runs cancel, so the sums at the edges of their bucket show nothing."""
    order, at = np.argsort(p.X[:, 3]), rng.integers(100, ROWS - 100)
    p.y[order[at : at + 3]], p.y[order[at + 3 : at + 6]] = p.y.max(), p.y.min()
    weights = np.ones(ROWS)
    weights[order[at : at + 6]] = 1000
    return p._replace(weights=weights)


def step_among_crowded_values(rng, p):
    crowd = rng.random(ROWS) < 0.3
    p.X[crowd, 0] = 0.25 + p.X[crowd, 0] * 1e-13
    return p


def one_outlier(rng, p):
    row = rng.integers(ROWS)
    p.X[row, 0], p.y[row] = 1e300, 10**9
    return p


def heavy_tails(rng, p):
    y = p.y if p.params["criterion"] in CLASS_CRITERIA else p.y * rng.pareto(0.7, ROWS)
    return p._replace(X=np.sinh(40 * p.X), y=y)


def infinities_and_zeros(rng, p):
    special = rng.random(p.X.shape) < 0.2
    p.X[special] = rng.choice([-np.inf, np.inf, 0.0, -0.0, 5e-324], special.sum())
    return p


def ties_across_features(rng, p):
    """The same cuts, at a bucket's edge in one column and inside a bucket in another."""
    x = p.X[:, 0]
    return p._replace(X=np.c_[np.exp(5 * x), -x, np.round(x, 1), x, x**3])


def ties_within_a_feature(rng, p):
    return p._replace(X=np.arange(ROWS)[:, None], y=np.r_[p.y[: ROWS // 2], p.y[: ROWS // 2][::-1]])


def large_leaves(rng, p):
    return p.with_params(min_samples_leaf=int(rng.integers(ROWS // 5, ROWS // 2)))


def only_the_middle_cut_is_legal(rng, p):
    return p.with_params(min_samples_leaf=ROWS // 2)


def heavy_leaves(rng, p):
    return p._replace(weights=rng.pareto(2, ROWS)).with_params(min_weight_fraction_leaf=0.23)


def weights_over_twenty_orders(rng, p):
    return p._replace(weights=10 ** rng.uniform(-20, 0, ROWS))


def weights_that_fall_along_a_feature(rng, p):
    return p._replace(weights=10 ** (-6 * p.X[:, 0]))


def offset_targets(rng, p):
    return p._replace(y=p.y + 10**12)


def sorted_rows(rng, p):
    return p.take(np.argsort(p.X[:, 0]))


def rare_value_that_a_sample_misses(rng, p):
    rows = rng.choice(ROWS, 3, replace=False)
    p.X[:, 3] = rng.integers(0, 2, ROWS)
    p.X[rows, 3], p.y[rows] = [-7, 1 + 1e-9, np.nan], p.y.max()
    weights = np.ones(ROWS)
    weights[rows] = 2000
    return p._replace(weights=weights)


def informative_gaps(rng, p):
    p.X[rng.random(ROWS) < 0.4 * (p.y > np.median(p.y)), 0] = np.nan
    p.X[rng.random(ROWS) < 0.9, 1] = np.nan
    return p.with_params(min_samples_leaf=40)


def no_signal(rng, p):
    return p._replace(y=rng.permutation(p.y))


def rare_positives(rng, p):
    return p._replace(y=(p.X[:, 0] + rng.normal(size=ROWS) > 3.6) * 1)


def hundred_values_of_y(rng, p):
    return p._replace(y=((p.X[:, 0] + rng.random(ROWS)) * 20).astype(int) % 100)


def few_distinct_values(rng, p):
    return p._replace(X=np.round(p.X).astype(np.float32))


def best_first(rng, p):
    return p.with_params(max_leaf_nodes=25, max_depth=None)


def two_outputs(rng, p):
    return p._replace(y=np.c_[p.y, p.X[:, 3] > 0.3])


TRAPS = [
    cut_deep_inside_a_bucket,
    step_among_crowded_values,
    one_outlier,
    heavy_tails,
    infinities_and_zeros,
    ties_across_features,
    ties_within_a_feature,
    large_leaves,
    only_the_middle_cut_is_legal,
    heavy_leaves,
    weights_over_twenty_orders,
    weights_that_fall_along_a_feature,
    offset_targets,
    sorted_rows,
    rare_value_that_a_sample_misses,
    informative_gaps,
    no_signal,
    rare_positives,
    hundred_values_of_y,
    few_distinct_values,
    best_first,
    two_outputs,
]


def plain_problem(rng, criterion, n_classes, rows=ROWS):
    X = rng.normal(size=(rows, 4))
    signal = rng.choice([0.2, 1, 5]) * (X[:, 0] + X[:, 1] * X[:, 2])
    y = make_target(rng, criterion, signal, n_classes, rounded=False)
    return Problem(X, y, None, {"criterion": criterion, "max_depth": 5})
