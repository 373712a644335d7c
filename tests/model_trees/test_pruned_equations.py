"""Model trees are pruned, cross-validated and saved on their nodes' own equations."""

import numpy as np
import pytest

from cartcore import ModelTreeRegressor, PrunedTreeCV, load, save


def bent(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((200, 2))
    return X, 10 * abs(X[:, 0] - 0.4) + X[:, 1] + rng.normal(0, 0.1, 200), rng.random(200)


def unfitted():
    return ModelTreeRegressor(max_depth=4, min_samples_leaf=10, ridge=0.0, clip=False)


def test_reduced_error_judges_each_node_by_its_equation():
    model, (X, y, weights) = unfitted().fit(*bent(0)), bent(1)
    tree, equations = model.tree_, model.tree_.equations
    errors = (X @ equations.coef.T + equations.intercept - y[:, None]) ** 2
    least = weights @ (errors * model.decision_path(X).toarray())
    for node in np.flatnonzero(tree.children_left >= 0)[::-1]:
        least[node] = min(least[node], least[node + 1] + least[tree.children_right[node]])
    pruned = model.prune_reduced_error(X, y, weights)
    assert 1 < pruned.get_n_leaves() < model.get_n_leaves()
    assert weights @ (pruned.predict(X) - y) ** 2 == pytest.approx(least[0])
    with pytest.raises(ValueError, match="Use method='subtree'"):
        model.prune_reduced_error(X, y, method="merge_leaves")


def test_cross_validation_scores_the_equations(tmp_path):
    X, y, _ = bent(0)
    cv = PrunedTreeCV(unfitted(), cv=[(np.arange(150), np.arange(150, 200))]).fit(X, y)
    alphas, fold = cv.cv_table_["alpha"], unfitted().fit(X[:150], y[:150])
    middles = [*np.sqrt(alphas[:-1] * alphas[1:]), np.inf]
    losses = np.array([(fold.prune(alpha).predict(X[150:]) - y[150:]) ** 2 for alpha in middles])
    assert cv.cv_table_["cv_risk"] == pytest.approx(losses.mean(axis=1))
    assert cv.cv_table_["cv_se"] == pytest.approx(losses.std(axis=1) / np.sqrt(50))
    save(cv, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict(X), cv.predict(X))
