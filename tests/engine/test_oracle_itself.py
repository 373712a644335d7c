"""The oracle agrees with scikit-learn wherever nothing is tied, so that it can be trusted."""

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose

from problems import Problem, make_target


@pytest.mark.parametrize(
    "criterion", ["gini", "entropy", "squared_error", "poisson", "absolute_error"]
)
@pytest.mark.parametrize(
    ("outputs", "params"),
    [(1, {}), (2, {}), (1, {"max_leaf_nodes": 4}), (1, {"monotonic_cst": [1, -1, 0]})],
)
def test_leaves_are_those_of_scikit_learn(criterion, outputs, params):
    if criterion == "absolute_error":
        pytest.importorskip("sklearn", "1.9", "older releases grow other trees under these weights")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3)).astype(np.float32)
    y = np.column_stack([make_target(rng, criterion, X[:, 0], 2, False) for _ in range(outputs)])
    limits = {"criterion": criterion, "min_samples_leaf": 12, "min_impurity_decrease": 1e-9}
    problem = Problem(X, y.squeeze(), rng.lognormal(size=150), limits | params)
    model = problem.estimator(sklearn.tree, random_state=0).fit(*problem[:3])

    oracle = problem.oracle()
    leaves = [node for node in oracle.grow() if not node.children]
    assert len(leaves) == model.get_n_leaves() > 2
    for leaf in leaves:
        (index,) = set(model.apply(X[leaf.rows]))
        assert_allclose(oracle.bounded_value(leaf), model.tree_.value[index], atol=1e-12)
