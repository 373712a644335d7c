"""PrunedTreeCV against the slow way: prune each fold's tree at each alpha, and predict."""

import numpy as np
import pandas as pd
import pytest

from cartcore import DecisionTreeClassifier, DecisionTreeRegressor, ModelTreeRegressor, PrunedTreeCV
from cartcore._data.rows import Data
from cartcore.estimators.folds import make_folds
from cartcore.pruning import losses as pruning_losses
from cartcore.pruning.shrinkage import shrink
from row_losses import ROW_LOSSES

ROWS = 90
FOLDS = [(np.arange(ROWS)[np.arange(ROWS) % 3 != k], np.arange(k, ROWS, 3)) for k in range(3)]


def table(seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.random(ROWS), "z": rng.random(ROWS)})
    X["town"] = rng.choice(list("abcd"), ROWS)
    y = 3 * X["x"].to_numpy() + (X["town"] == "b").to_numpy() + rng.random(ROWS)
    X.loc[::9, "z"] = np.nan
    return X, y, rng.integers(0, 4, ROWS) / 3


def row_losses(model, X, y, risk):
    y = y.reshape(len(y), -1)
    predicted = model.predict(X).reshape(y.shape)
    if not isinstance(model, DecisionTreeClassifier):
        return ROW_LOSSES[model.criterion](y, predicted).mean(axis=1)
    if risk == "error" and model.costs:
        pairs = zip(y[:, 0], predicted[:, 0], strict=True)
        return [model.costs.get(pair, pair[0] != pair[1]) for pair in pairs]
    if risk == "error":
        return (predicted != y).mean(axis=1)
    outputs = [(model.predict_proba(X), model.classes_)]
    if y.shape[1] > 1:
        outputs = zip(*outputs[0], strict=True)
    briers = [
        ((shares - (labels[:, None] == classes)) ** 2).sum(axis=1) + ~np.isin(labels, classes)
        for (shares, classes), labels in zip(outputs, y.T, strict=True)
    ]
    return np.mean(briers, axis=0)


def assert_matches_pruning_each_fold(cv, X, y, weights, groups=None):
    model, risk, alphas = cv.estimator, cv.risk, cv.cv_table_["alpha"]
    middles = [*np.sqrt(alphas[:-1] * alphas[1:]), np.inf]
    losses = np.zeros((len(alphas), ROWS))
    for train, test in FOLDS:
        train = train[weights[train] > 0]
        grown = type(model)(**model.get_params()).fit(X.iloc[train], y[train], weights[train])
        for step, alpha in enumerate(middles):
            pruned = grown.prune(alpha, risk)
            pruned = pruned._with_tree(shrink(pruned.tree_, cv.shrinkage_))
            losses[step, test] = row_losses(pruned, X.iloc[test], y[test], risk)

    def standard_error(values):
        parts = weights * (values - np.average(values, axis=1, weights=weights)[:, None])
        units = parts if groups is None else np.array([np.bincount(groups, p) for p in parts])
        return np.sqrt((units**2).sum(axis=1)) / weights.sum()

    mean = np.average(losses, axis=1, weights=weights)
    best = np.flatnonzero(mean <= mean.min() * (1 + 1e-12))[-1]
    paired = standard_error(losses - losses[best])
    assert cv.cv_table_["cv_risk"] == pytest.approx(mean, rel=1e-9)
    assert cv.cv_table_["cv_se"] == pytest.approx(standard_error(losses), rel=1e-9)
    assert cv.cv_table_["paired_se"] == pytest.approx(paired, rel=1e-9)
    chosen = best
    while chosen + 1 < len(mean) and mean[chosen + 1] <= mean[best] + paired[chosen + 1] + 1e-12:
        chosen += 1
    assert cv.alpha_ == alphas[chosen]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize(
    ("model", "risk"),
    [
        (DecisionTreeRegressor(min_samples_leaf=0.05), "impurity"),
        (DecisionTreeRegressor(criterion="poisson", max_depth=4), "impurity"),
        (DecisionTreeRegressor(ccp_alpha=0.01), "impurity"),
        (DecisionTreeClassifier(), "impurity"),
        (DecisionTreeClassifier(criterion="entropy"), "impurity"),
        (DecisionTreeClassifier(min_samples_leaf=2), "error"),
    ],
    ids=str,
)
def test_table_matches_pruning_each_fold(model, risk, outputs, weighted):
    X, y, weights = table()
    weights = weights if weighted else np.ones(ROWS)
    y = y if outputs == 1 else np.column_stack([y, 4 * X["x"] ** 2])
    y = y.astype(int) if isinstance(model, DecisionTreeClassifier) else y
    cv = PrunedTreeCV(model, cv=FOLDS, risk=risk).fit(X, y, weights if weighted else None)
    assert_matches_pruning_each_fold(cv, X, y, weights)
    assert not hasattr(model, "tree_")


@pytest.mark.parametrize("shrinkage", [0, 4, "cv"])
@pytest.mark.parametrize("groups", [None, np.arange(ROWS) % 21], ids=["rows", "groups"])
@pytest.mark.parametrize(
    ("model", "risk"),
    [
        (DecisionTreeRegressor(criterion="absolute_error", max_depth=4), "impurity"),
        (DecisionTreeRegressor(criterion="poisson", max_depth=4), "impurity"),
        (ModelTreeRegressor(min_samples_leaf=6), "impurity"),
        (DecisionTreeClassifier(), "impurity"),
        (DecisionTreeClassifier(costs={(1, 2): 5.0, (2, 1): 0.3}), "error"),
    ],
    ids=str,
)
def test_table_with_groups_shrinkage_and_small_batches(model, risk, groups, shrinkage, monkeypatch):
    monkeypatch.setattr(pruning_losses, "LOSSES_PER_BATCH", 16)
    X, y, weights = table()
    X, y = X[["x", "z"]], y.astype(int) if isinstance(model, DecisionTreeClassifier) else y
    cv = PrunedTreeCV(model, FOLDS, risk=risk, shrinkage=shrinkage).fit(X, y, weights, groups)
    assert_matches_pruning_each_fold(cv, X, y, weights, groups)
    for alpha, n_leaves in zip(cv.cv_table_["alpha"], cv.cv_table_["n_leaves"], strict=True):
        assert cv.full_estimator_.prune(alpha, risk).get_n_leaves() == n_leaves
    assert np.array_equal(cv.full_estimator_.prune(cv.alpha_, risk).predict(X), cv.predict(X))


def test_the_paired_rule_sees_a_rare_event_that_breimans_misses():
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 2))
    y = rng.random(20_000) < np.where(X[:, 0] > 0.5, 0.03, 0.01)
    cv = PrunedTreeCV(DecisionTreeClassifier(max_depth=3), cv=5)
    assert cv.fit(X, y).get_n_leaves() == 2
    assert cv.set_params(rule="1se").fit(X, y).get_n_leaves() == 1


def test_the_paired_rule_stops_at_the_first_tree_that_is_clearly_worse():
    rng = np.random.default_rng(64)
    X = rng.random((120, 2))
    cv = PrunedTreeCV(DecisionTreeRegressor()).fit(X, 2 * X[:, 0] + rng.normal(size=120))
    sizes, risks, errors = (cv.cv_table_[key] for key in ("n_leaves", "cv_risk", "paired_se"))
    assert sizes[risks.argmin() :].tolist() == [7, 6, 5, 3, 2, 1]
    assert sizes[risks - risks.min() <= errors][-3:].tolist() == [7, 6, 2]
    assert cv.get_n_leaves() == 6


def test_a_column_of_nearly_unique_dates_does_not_hide_the_other_columns():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(7000, size=900), rng.integers(50, size=900)])
    y = rng.lognormal(size=50)[X[:, 1]] + rng.normal(0, 0.1, 900)
    cv = PrunedTreeCV(DecisionTreeRegressor(categorical_features=[0, 1])).fit(X[:600], y[:600])
    assert cv.score(X[600:], y[600:]) > 0.95
    assert cv.feature_importances_[0] < 0.01


def test_a_fold_that_trains_on_no_event_does_not_hide_the_others():
    X, y, _ = table()
    y = np.where(np.arange(ROWS) < 5, 0, y)
    found, expected = (
        PrunedTreeCV(DecisionTreeRegressor(criterion="poisson"), cv).fit(X, y).cv_table_["cv_risk"]
        for cv in ([(range(5), range(5, 10)), *FOLDS], FOLDS)
    )
    assert np.array_equal(found, expected)


def test_the_rules_choose_their_rows_of_the_table():
    X, y, _ = table(seed=1)
    least, simple = (
        PrunedTreeCV(DecisionTreeRegressor(), rule=r).fit(X, y) for r in ("min", "1se")
    )
    rows = pd.DataFrame(least.cv_table_)
    best = rows.loc[rows["cv_risk"][::-1].idxmin()]
    chosen = rows[rows["cv_risk"] <= best["cv_risk"] + best["cv_se"]].iloc[-1]
    assert chosen["n_leaves"] < best["n_leaves"]
    for cv, row in (least, best), (simple, chosen):
        assert (cv.alpha_, cv.get_n_leaves()) == (row["alpha"], row["n_leaves"])
        assert ((cv.predict(X) - y) ** 2).mean() == pytest.approx(row["train_risk"])


def test_class_weights_count_in_the_held_out_risk():
    X, y, _ = table()
    y = y > 3.5
    by_class = PrunedTreeCV(DecisionTreeClassifier(class_weight={False: 1, True: 5})).fit(X, y)
    by_row = PrunedTreeCV(DecisionTreeClassifier()).fit(X, y, 1 + 4 * y)
    assert by_class.cv_table_["cv_risk"] == pytest.approx(by_row.cv_table_["cv_risk"])


@pytest.mark.parametrize(
    "params", [{"monotonic_cst": [1, 0]}, {"criterion": "absolute_error"}], ids=str
)
def test_the_result_is_the_full_tree_pruned(params):
    X, y, _ = table()
    X = X[["x", "z"]]
    cv = PrunedTreeCV(DecisionTreeRegressor(**params)).fit(X, y)
    full = DecisionTreeRegressor(**params).fit(X, y)
    assert 1 < cv.get_n_leaves() < full.get_n_leaves()
    assert np.array_equal(cv.predict(X), full.prune(cv.alpha_).predict(X))


def test_units_and_weightless_rows_change_nothing():
    X, y, weights = table()
    plain = PrunedTreeCV(DecisionTreeRegressor()).fit(X, y, weights)
    kept = weights > 0
    other = PrunedTreeCV(DecisionTreeRegressor())
    other.fit(X[kept], y[kept] * 2.0**400, weights[kept] * 2.0**900)
    for name in "alpha", "train_risk", "cv_risk", "cv_se":
        assert other.cv_table_[name] / 2.0**800 == pytest.approx(plain.cv_table_[name], rel=1e-9)


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_the_choice_is_right_where_squared_errors_leave_float64(scale):
    X, y, _ = table()
    cv = PrunedTreeCV(DecisionTreeRegressor(criterion="absolute_error"))
    expected = cv.fit(X[["x"]], y).get_n_leaves()
    assert cv.fit(X[["x"]], y * scale).get_n_leaves() == expected > 1


@pytest.mark.parametrize("groups", [None, np.arange(ROWS) // 3], ids=["rows", "groups"])
def test_small_risks_survive_beside_a_huge_one(groups):
    X, y, _ = table()
    X["high"] = np.arange(ROWS) % 2
    cv = PrunedTreeCV(DecisionTreeRegressor(), rule="min")
    cv.fit(X, y + 1e10 * X["high"], groups=groups)
    assert cv.cv_table_["cv_risk"][-1] > 1e19
    assert (cv.cv_table_["cv_risk"][:-1] > 0.01).all()
    assert (cv.cv_table_["cv_risk"][:-1] < 2).all()
    assert (cv.cv_table_["cv_se"] > 1e-3).all()
    assert (cv.cv_table_["cv_se"][:-1] < 1).all()


def test_counted_folds_are_shuffled_stratified_and_seeded():
    y = np.repeat([0, 1, 2], [50, 20, 2]).astype(np.int32)[:, None]

    def held_out(seed):
        folds = list(make_folds(5, (), Data(y, y, n_classes=(3,)), None, seed))
        assert all(sorted([*train, *test]) == list(range(72)) for train, test in folds)
        return [test.tolist() for _, test in folds]

    assert sorted(row for test in held_out(0) for row in test) == list(range(72))
    assert all(np.bincount(y[test, 0])[:2].tolist() == [10, 4] for test in held_out(0))
    assert held_out(0) == held_out(0) != held_out(1)


def test_a_class_with_one_row():
    X, y, _ = table()
    labels = np.where(y > 2, "high", "low")
    labels[0] = "odd"
    cv = PrunedTreeCV(DecisionTreeClassifier()).fit(X, labels)
    assert list(cv.classes_) == ["high", "low", "odd"]
    assert list(cv.feature_names_in_) == list(X)
    assert cv.predict_proba(X).shape == (ROWS, 3)
    assert cv.score(X, labels) > 0.8


def test_splitters_masks_and_repeated_folds():
    model_selection = pytest.importorskip("sklearn.model_selection")
    X, y, _ = table()
    splitter = model_selection.PredefinedSplit(np.arange(ROWS) % 3)
    masks = [[np.isin(np.arange(ROWS), part) for part in fold] for fold in FOLDS]
    expected = PrunedTreeCV(DecisionTreeRegressor(), cv=FOLDS).fit(X, y).cv_table_
    for cv in splitter, masks, iter(FOLDS), FOLDS * 2:
        found = PrunedTreeCV(DecisionTreeRegressor(), cv=cv).fit(X, y).cv_table_
        assert all(found[name] == pytest.approx(expected[name]) for name in expected)


def test_progress_goes_to_standard_error(capsys):
    PrunedTreeCV(DecisionTreeRegressor(), cv=4, verbose=1).fit(*table())
    out, err = capsys.readouterr()
    assert out == ""
    assert "4/4" in err


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"cv": 91}, "n_samples=90 in 2 classes"),
        ({"cv": 1}, "at least 2"),
        ({"cv": 2.5}, "cv must be"),
        ({"cv": "ten"}, "cv must be"),
        ({"cv": []}, "holds out no row"),
        ({"cv": [([], [1])]}, "no training row"),
        ({"cv": [([0, 1], [90])]}, "row numbers below 90"),
        ({"cv": [([0.5], [1])]}, "row numbers below 90"),
        ({"cv": [0, 1, 2]}, "pair"),
        ({"rule": "best"}, "'rule' parameter"),
        ({"shrinkage": -1}, "'shrinkage' parameter"),
        ({"shrinkage": np.inf}, "'shrinkage' parameter"),
        ({"shrinkage": True}, "'shrinkage' parameter"),
        ({"shrinkage": "auto"}, "'shrinkage' parameter"),
        ({"risk": "gini"}, "risk must be"),
        ({"random_state": "seed"}, "'random_state' parameter"),
        ({"estimator": "tree"}, "estimator must be"),
        ({"estimator__max_depth": -1}, "max_depth"),
    ],
    ids=str,
)
def test_a_refused_fit_leaves_the_model_as_it_was(params, message):
    X, y, _ = table()
    cv = PrunedTreeCV(DecisionTreeClassifier()).fit(X, y > 2)
    before = cv.predict_proba(X)
    with pytest.raises((ValueError, TypeError), match=message):
        cv.set_params(**params).fit(X, y > 3)
    assert np.array_equal(cv.predict_proba(X), before)


def test_only_a_classifier_offers_probabilities():
    assert hasattr(PrunedTreeCV(DecisionTreeClassifier()), "predict_proba")
    assert not hasattr(PrunedTreeCV(DecisionTreeRegressor()), "predict_proba")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_scikit_learn_conformance(kind):
    checks = pytest.importorskip("sklearn.utils.estimator_checks")
    results = checks.check_estimator(PrunedTreeCV(kind()), on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_a_row_of_weight_zero_does_not_reach_pruning():
    rng = np.random.default_rng(0)
    X, weights = rng.random((300, 2)), np.r_[0, np.ones(299)]
    y = np.sin(6 * X[:, 1]) + 0.3 * rng.normal(size=300)
    expected = PrunedTreeCV(DecisionTreeRegressor(), cv=3).fit(X[1:], y[1:])
    full = DecisionTreeRegressor().fit(X[150:], y[150:])
    y[0] = 1e300
    model = PrunedTreeCV(DecisionTreeRegressor(), cv=3).fit(X, y, weights)
    assert model.cv_table_["cv_risk"] == pytest.approx(expected.cv_table_["cv_risk"])
    pruned = full.prune_reduced_error(X[:150], y[:150], weights[:150])
    assert pruned.get_n_leaves() == full.prune_reduced_error(X[1:150], y[1:150]).get_n_leaves() > 1
