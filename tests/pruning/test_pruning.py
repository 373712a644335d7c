"""Both pruning methods against a search over every subtree of small trees."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

from cartcore import DecisionTreeClassifier, DecisionTreeRegressor
from row_losses import ROW_LOSSES


def subtrees(tree, node=0):
    """Every pruning of the tree, as its list of leaves."""
    if tree.children_left[node] < 0:
        return [[node]]
    sides = subtrees(tree, tree.children_left[node]), subtrees(tree, tree.children_right[node])
    return [[node], *(left + right for left, right in itertools.product(*sides))]


def smallest_best(tree, node_costs):
    costs = [(node_costs[leaves].sum(), leaves) for leaves in subtrees(tree)]
    least = min(cost for cost, _ in costs)
    return min((leaves for cost, leaves in costs if cost <= least + 1e-11), key=len)


def reaching(model, X):
    """(rows, nodes): whether a row passes through a node."""
    tree = model.tree_
    reached = model.apply(X)[:, None] == np.arange(tree.node_count)
    for node in np.flatnonzero(tree.children_left >= 0)[::-1]:
        reached[:, node] = reached[:, [node + 1, tree.children_right[node]]].any(axis=1)
    return reached


def assert_has_leaves(pruned, full, leaves, X):
    """The pruned model is whole, and sends each row to the copy of the expected leaf."""
    tree = pruned.tree_
    assert (pruned.get_n_leaves(), tree.node_count) == (len(leaves), 2 * len(leaves) - 1)
    assert pruned.get_depth() == full.tree_.depths()[leaves].max()
    ours, theirs = pruned.apply(X), np.array(leaves)[reaching(full, X)[:, leaves].argmax(axis=1)]
    for name in "value", "impurity", "n_node_samples", "weighted_n_node_samples":
        assert np.array_equal(getattr(tree, name)[ours], getattr(full.tree_, name)[theirs])
    assert pickle.loads(pickle.dumps(pruned)).get_n_leaves() == len(leaves)  # checks every array


CASES = {
    "gini": (DecisionTreeClassifier, {}),
    "entropy": (DecisionTreeClassifier, {"criterion": "entropy"}),
    "class_weight": (DecisionTreeClassifier, {"class_weight": {0: 3, 1: 1, 2: 0.5}}),
    "two_labels": (DecisionTreeClassifier, {}),
    "levels": (DecisionTreeClassifier, {"categorical_features": [0, 1]}),
    "squared_error": (DecisionTreeRegressor, {}),
    "poisson": (DecisionTreeRegressor, {"criterion": "poisson"}),
    "absolute_error": (DecisionTreeRegressor, {"criterion": "absolute_error"}),
    "two_targets": (DecisionTreeRegressor, {}),
    "monotonic": (DecisionTreeRegressor, {"monotonic_cst": [1, 0, 0]}),
}


def sample(case, seed):
    """Few distinct values, so that links tie often. Odd seeds have weights, some of them zero."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 5, (40, 3)).astype(float)
    y = (X[:, :1] > 2) + rng.integers(0, 2, (40, 2))
    X[rng.random(40) < 0.1, 1] = np.nan
    weights = rng.integers(0, 4, 40) / 10 if seed % 2 else np.ones(40)
    return X, y if case.startswith("two_") else y[:, 0], weights


def fitted(case, seed):
    kind, params = CASES[case]
    X, y, weights = sample(case, seed)
    return kind(max_leaf_nodes=11, **params).fit(X, y, weights), X


def training_risks(tree, risk):
    per_weight = tree.impurity if risk == "impurity" else 1 - tree.value.max(axis=2).mean(axis=1)
    return per_weight * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("case", "risk"),
    [(case, "impurity") for case in CASES]
    + [(case, "error") for case in CASES if CASES[case][0] is DecisionTreeClassifier],
)
def test_path_is_the_best_subtree_at_every_alpha(case, risk, seed):
    model, X = fitted(case, seed)
    risks, path = training_risks(model.tree_, risk), model.pruning_path(risk)
    alphas = path.ccp_alphas
    assert alphas[0] == 0
    assert (np.diff(alphas) > 0).all()
    assert path.n_leaves[-1] == 1
    for step, (low, high) in enumerate(zip(alphas, [*alphas[1:], 10.0], strict=True)):
        for alpha in low, (low + high) / 2, high * (1 - 1e-6):
            leaves = smallest_best(model.tree_, risks + alpha)
            assert path.n_leaves[step] == len(leaves)
            assert path.impurities[step] == pytest.approx(risks[leaves].sum(), abs=1e-13)
            assert_has_leaves(model.prune(alpha, risk), model, leaves, X)
    for most in 1, 2, 5, 100:
        pruned = model.prune(n_leaves=most, risk=risk)
        assert pruned.get_n_leaves() == path.n_leaves[path.n_leaves <= most].max()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("case", CASES)
def test_reduced_error_is_the_best_subtree_on_held_out_rows(case, seed):
    model, _ = fitted(case, seed)
    X, y, weights = sample(case, seed + 100)
    targets, value = y.reshape(len(y), 1, -1), model.tree_.value
    if isinstance(model, DecisionTreeClassifier):
        losses = targets != value.argmax(axis=2)
        by_class = np.array([3, 1, 0.5])[y] if case == "class_weight" else 1
    else:
        losses, by_class = ROW_LOSSES[model.criterion](targets, value[:, :, 0]), 1
    node_losses = (weights * by_class) @ (losses.sum(axis=2) * reaching(model, X))
    leaves = smallest_best(model.tree_, node_losses)
    assert_has_leaves(model.prune_reduced_error(X, y, weights), model, leaves, X)


def merged(tree, node, reached, y, weights):
    """The values of the leaves that merge_leaves should leave under a node."""
    if tree.children_left[node] < 0:
        return [tree.value[node, :, 0]]
    children = [node + 1, tree.children_right[node]]
    left, right = (merged(tree, child, reached, y, weights) for child in children)
    if len(left + right) > 2:
        return left + right

    def error(node, value):
        return (weights * reached[:, node]) @ ((y.reshape(len(y), -1) - value) ** 2).sum(axis=1)

    average = (left[0] + right[0]) / 2
    apart = error(children[0], left[0]) + error(children[1], right[0])
    unreached = not weights @ reached[:, node]
    return [average] if unreached or error(node, average) < apart - 1e-12 else left + right


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("case", ["squared_error", "two_targets"])
def test_merge_leaves_follows_its_definition(case, seed):
    model, _ = fitted(case, seed)
    X, y, weights = (part[:12] for part in sample(case, seed + 100))
    tree = model.prune_reduced_error(X, y, weights, method="merge_leaves").tree_
    expected = merged(model.tree_, 0, reaching(model, X), y, weights)
    assert tree.value[tree.children_left < 0, :, 0] == pytest.approx(np.array(expected))


def noisy(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 3), dtype=np.float32)
    return X, np.sin(6.0 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, rows)


def test_path_matches_scikit_learn_without_ties():
    peer = pytest.importorskip("sklearn.tree").DecisionTreeRegressor(min_samples_leaf=3)
    theirs = peer.cost_complexity_pruning_path(*noisy(1500))
    model = DecisionTreeRegressor(min_samples_leaf=3, ccp_alpha=0.5)
    ours = model.cost_complexity_pruning_path(*noisy(1500))
    assert ours.ccp_alphas == pytest.approx(theirs.ccp_alphas, rel=1e-7)
    assert ours["impurities"] == pytest.approx(theirs.impurities, rel=1e-9)
    assert model.ccp_alpha == 0.5
    assert not hasattr(model, "tree_")


def test_links_tied_but_for_rounding_collapse_together():
    y = np.array([0.1, 0.2, 10.1, 10.2, 20.1, 20.2, 30.1, 30.2])
    assert len(set(y[1::2] - y[::2])) > 1
    model = DecisionTreeRegressor().fit(np.arange(8.0)[:, None], y)
    assert list(model.pruning_path().n_leaves) == [8, 4, 2, 1]


def test_an_outlier_does_not_blur_the_small_links():
    X, y = noisy(200)
    plain = DecisionTreeRegressor().fit(X, y).pruning_path()
    spiked = DecisionTreeRegressor().fit([*X, [9, 9, 9]], [*y, 1e12]).pruning_path()
    assert spiked.ccp_alphas[:-1] * 201 == pytest.approx(plain.ccp_alphas * 200, rel=1e-9)


def test_alpha_zero_drops_useless_splits_but_the_parameter_does_not():
    X, y = [[0], [0], [1], [1]], [0, 1, 0, 1]
    model = DecisionTreeClassifier(ccp_alpha=0.0).fit(X, y)
    assert (model.get_n_leaves(), model.prune(0).get_n_leaves()) == (2, 1)


def test_a_useless_split_stays_above_useful_ones():
    model = DecisionTreeClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert model.pruning_path().ccp_alphas == pytest.approx([0, 1 / 6])
    assert model.prune(0).get_n_leaves() == 4


def test_refitting_a_pruned_model_gives_it_again():
    X, y = noisy(300)
    model = DecisionTreeRegressor().fit(X, y)
    pruned = model.prune(0.01)
    again = DecisionTreeRegressor(**pruned.get_params()).fit(X, y)
    assert np.array_equal(again.predict(X), pruned.predict(X))
    assert (model.get_n_leaves(), model.ccp_alpha) == (300, 0.0)


def test_importances_are_those_of_the_kept_splits():
    X, y = noisy(300)
    model = DecisionTreeRegressor().fit(X, y)
    stump = model.prune(model.pruning_path().ccp_alphas[-2])
    assert list(stump.feature_importances_) == [1, 0, 0]
    assert list(model.prune(np.inf).feature_importances_) == [0, 0, 0]


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**-60, 2.0**700])
def test_units_change_nothing(scale):
    (X, y), (X_new, y_new) = noisy(100), noisy(100, seed=1)
    plain, scaled = (DecisionTreeRegressor().fit(X, y * s) for s in (1, scale))
    assert scaled.prune(0).get_n_leaves() == 100
    for method in "subtree", "merge_leaves":
        expected = plain.prune_reduced_error(X_new, y_new, method=method)
        pruned = scaled.prune_reduced_error(X_new, y_new * scale, np.full(100, scale), method)
        assert np.array_equal(pruned.apply(X), expected.apply(X))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_path_that_float64_cannot_hold_is_refused(scale):
    X, y = noisy(20)
    with pytest.raises(ValueError, match="Rescale y"):
        DecisionTreeRegressor().fit(X, y * scale).pruning_path()


def test_weights_whose_total_overflows_are_refused():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1], [1e308, 1e308])
    with pytest.raises(ValueError, match="Rescale sample_weight"):
        model.prune(0.1, risk="error")


def test_a_monotonic_tree_stays_monotonic():
    X, y = noisy(400)
    model = DecisionTreeRegressor(monotonic_cst=[0, 1, 0]).fit(X, y)
    merged = model.prune_reduced_error(*noisy(100, seed=1), method="merge_leaves")
    for pruned in model.prune(0.001), model.prune_reduced_error(*noisy(100, seed=1)), merged:
        rise = pruned.predict(X + np.array([0, 0.1, 0])) - pruned.predict(X)
        assert rise.min() == 0 < rise.max()
    with pytest.raises(ValueError, match="not supported with monotonic_cst"):
        DecisionTreeClassifier(monotonic_cst=[0, 1, 0]).fit(X, y > 0).pruning_path("error")


def test_a_chain_deeper_than_the_recursion_limit():
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    model = DecisionTreeClassifier().fit(X, y)
    assert model.get_depth() == 2999
    assert model.pruning_path().n_leaves[[0, -1]].tolist() == [3000, 1]
    assert model.prune_reduced_error(X, y).get_n_leaves() == 3000
    assert model.prune_reduced_error(X, 1 - y).get_n_leaves() == 1


def test_a_single_leaf():
    model = DecisionTreeRegressor().fit([[1.0], [2.0]], [3.0, 3.0])
    assert {key: list(column) for key, column in model.pruning_path().items()} == {
        "ccp_alphas": [0],
        "impurities": [0],
        "n_leaves": [1],
    }
    for pruned in model.prune(0), model.prune(1), model.prune_reduced_error([[1.0]], [9.0]):
        assert list(pruned.predict([[5.0]])) == [3.0]


def test_held_out_frames_are_matched_by_name_and_an_unseen_label_is_a_miss():
    X = pd.DataFrame({"town": list("aabbb"), "size": 1.0})
    model = DecisionTreeClassifier().fit(X, ["no", "no", "yes", "yes", "yes"])
    new = X[["size", "town"]].iloc[:1]
    assert model.prune_reduced_error(new, ["no"]).get_n_leaves() == 2
    assert model.prune_reduced_error(new, ["maybe"]).get_n_leaves() == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.prune(-0.1), "alpha must be"),
        (lambda m: m.prune(np.nan), "alpha must be"),
        (lambda m: m.prune("0.1"), "alpha must be"),
        (lambda m: m.prune(), "either alpha or n_leaves"),
        (lambda m: m.prune(0.1, n_leaves=3), "either alpha or n_leaves"),
        (lambda m: m.prune(n_leaves=0), "n_leaves must be"),
        (lambda m: m.prune(n_leaves=2.5), "n_leaves must be"),
        (lambda m: m.prune(0.1, risk="gini"), "risk must be"),
        (lambda m: m.pruning_path(risk="error"), "needs a classifier"),
        (lambda m: m.prune_reduced_error(np.empty((0, 3)), []), "0 sample|no rows"),
        (lambda m: m.prune_reduced_error([[1, 2]], [1]), "expecting 3 features"),
        (lambda m: m.prune_reduced_error([[1, 2, 3]], [[1, 2]]), "output"),
        (lambda m: m.prune_reduced_error([[1, 2, 3]], [np.nan]), "NaN"),
        (lambda m: m.prune_reduced_error([[1, 2, 3]], [1], [0]), "zero"),
        (lambda m: m.prune_reduced_error([[1, 2, 3]], [1], method="x"), "method must be"),
        (lambda _: DecisionTreeRegressor().prune(0.1), "not fitted"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(DecisionTreeRegressor().fit(*noisy(20)))


def test_a_held_out_target_without_a_deviance_is_refused():
    model = DecisionTreeRegressor(criterion="poisson").fit([[0], [1]], [1, 2])
    with pytest.raises(ValueError, match="criterion='poisson' has no loss"):
        model.prune_reduced_error([[0], [1]], [1, -2])
    assert model.prune_reduced_error([[0], [1]], [1, -2], [1, 0]).get_n_leaves() == 2


def test_constraints_by_name_are_those_by_position():
    X, y = noisy(200)
    X = pd.DataFrame(X, columns=list("abc"))
    expected = DecisionTreeRegressor(monotonic_cst=[-1, 1, 0]).fit(X, y).predict(X)
    for signs in {"b": 1, "a": -1}, {1: 1, 0: -1, 2: 0}:
        model = DecisionTreeRegressor(monotonic_cst=signs).fit(X, y)
        assert np.array_equal(model.predict(X), expected)
    with pytest.raises(ValueError, match="monotonic_cst lists 'd', which is not a column"):
        DecisionTreeRegressor(monotonic_cst={"d": 1}).fit(X, y)
    with pytest.raises(ValueError, match="not supported with monotonic_cst"):
        DecisionTreeClassifier(monotonic_cst={0: 1}).fit(X, y > 0).pruning_path("error")
    assert DecisionTreeClassifier(monotonic_cst={"a": 0}).fit(X, y > 0).pruning_path("error")


def test_merge_leaves_refuses_a_classifier():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="Use method='subtree'"):
        model.prune_reduced_error([[0]], [0], method="merge_leaves")
