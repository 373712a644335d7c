"""Costs of mistakes change the predicted class, and nothing that was observed."""

import pickle

import numpy as np
import pytest

import cartcore
from cartcore import DecisionTreeClassifier

RNG = np.random.default_rng(0)
X = RNG.random((300, 2))
Y = np.array(["a", "b", "c"])[(X[:, 0] * 2 + RNG.random(300)).astype(int)]
COSTS = {("c", "a"): 9, ("c", "b"): 4.5, ("a", "b"): 0.25}
MATRIX = np.array([[0, 0.25, 1], [1, 0, 1], [9, 4.5, 0]])


def total_cost(model, rows=slice(None)):
    true, predicted = (model.classes_.searchsorted(y) for y in (Y[rows], model.predict(X[rows])))
    return MATRIX[true, predicted].sum()


def test_a_leaf_predicts_its_cheapest_class_wherever_the_model_goes(tmp_path):
    plain = DecisionTreeClassifier(max_depth=3).fit(X, Y)
    model = DecisionTreeClassifier(max_depth=3, costs=COSTS).fit(X, Y)
    expected = plain.classes_[(plain.predict_proba(X) @ MATRIX).argmin(axis=1)]
    assert np.array_equal(model.predict_proba(X), plain.predict_proba(X))
    assert (expected != plain.predict(X)).any()
    assert model.score(X, expected) == 1
    by_leaf = {rule.leaf: rule.prediction for rule in cartcore.rules(model)}
    assert [by_leaf[leaf] for leaf in model.apply(X)] == expected.tolist()

    cartcore.save(model, tmp_path / "model")
    assert cartcore.load(tmp_path / "model").costs == COSTS
    model.set_params(costs=None)  # parameters are for the next fit
    for twin in (
        cartcore.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        model.prune(0),
    ):
        assert np.array_equal(twin.predict(X), expected)
    with pytest.raises(ValueError, match="costs"):
        cartcore.to_sklearn(model)


def test_the_first_class_wins_a_tie_of_costs():
    for n in range(2, 30):
        for rare in 0, 1:
            model = DecisionTreeClassifier(costs={(rare, 1 - rare): n})
            assert model.fit([[0]] * (n + 1), [rare] + [1 - rare] * n).predict([[0]]) == [0]


def test_pruning_counts_cost():
    model = DecisionTreeClassifier(min_samples_leaf=8, costs=COSTS).fit(X[:200], Y[:200])
    path = model.pruning_path("error")
    subtrees = [model.prune(alpha, "error") for alpha in path.ccp_alphas]
    assert path.impurities * 200 == pytest.approx([total_cost(m, slice(200)) for m in subtrees])

    tree, held_out = model.tree_, slice(200, None)
    costs = MATRIX[:, (tree.value[:, 0] @ MATRIX).argmin(axis=1)]
    reached = model.decision_path(X[held_out]).toarray()
    least = (costs[model.classes_.searchsorted(Y[held_out])] * reached).sum(axis=0)
    for node in np.flatnonzero(tree.children_left >= 0)[::-1]:
        least[node] = min(least[node], least[node + 1] + least[tree.children_right[node]])
    assert total_cost(model.prune_reduced_error(X[held_out], Y[held_out]), held_out) == least[0]


@pytest.mark.parametrize(
    ("costs", "y", "message"),
    [
        ([[0, 1], [5, 0]], Y, "'costs' parameter"),
        ({"ab": 5}, Y, "costs has the key 'ab'"),
        ({("a", "d"): 5}, Y, "costs names 'd'"),
        *(({("a", "b"): cost}, Y, "costs gives") for cost in (-1, np.nan, np.inf, "5", None)),
        (COSTS, np.c_[Y, Y], "costs is not supported with several outputs"),
    ],
)
def test_bad_costs_are_named(costs, y, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(costs=costs).fit(X, y)
