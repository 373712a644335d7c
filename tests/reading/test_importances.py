"""Importance by shuffling a column out of bag."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cartcore
from cartcore import RandomForestClassifier, RandomForestRegressor, oob_importances

rng = np.random.default_rng(0)
N = 400
TABLE = pd.DataFrame(
    {
        "size": np.where(rng.random(N) < 0.1, np.nan, rng.random(N)),
        "town": np.char.add("t", rng.integers(0, 70, N).astype(str)),
        "junk": rng.choice(list("abcdefghijkl"), N),
        "flag": rng.random(N) < 0.5,
        "same": 1.0,
    }
)
Y = 3 * TABLE["size"].fillna(0).to_numpy() + TABLE["flag"].to_numpy() + 0.5 * rng.random(N)
X, WEIGHTS = rng.random((N, 4)), rng.integers(0, 3, N) / 2
LABELS = np.digitize(Y, [1.2, 2.5])


def by_brute_force(forest, table, y, weights):
    """Each tree predicts each shuffled table."""
    present, others = np.flatnonzero(weights), np.arange(N)
    others[present] = np.random.default_rng(forest[0].random_state).permutation(present)
    is_out = np.array([np.bincount(rows, None, N) == 0 for rows in forest.estimators_samples_])
    is_scored = is_out.any(axis=0)
    targets = y[:, None] == forest.classes_ if hasattr(forest, "classes_") else y.reshape(N, -1)

    def loss(table):
        each = [getattr(tree, "predict_proba", tree.predict)(table) for tree in forest]
        totals = np.einsum("tr,trk->rk", is_out, np.reshape(each, (len(forest), N, -1)))
        misses = totals[is_scored] / is_out.sum(axis=0)[is_scored, None] - targets[is_scored]
        return np.average((misses**2).sum(axis=1), weights=weights[is_scored]) / (y.size / N)

    shuffled = (table.assign(**{name: table[name].to_numpy()[others]}) for name in table)
    return np.array(list(map(loss, shuffled))) - loss(table)


@pytest.mark.parametrize("y", [Y, np.column_stack([Y, Y**2]), Y > 2, LABELS])
def test_it_is_the_rise_in_loss_that_predicting_each_shuffled_table_gives(y, monkeypatch):
    monkeypatch.setattr("cartcore.reading.importances.VALUES_PER_BLOCK", 60)
    kind = RandomForestRegressor if y.dtype == float else RandomForestClassifier
    forest = kind(5, max_features=2, categorical_split="subset", random_state=0)
    forest.fit(TABLE, y, WEIGHTS)
    found = oob_importances(forest, TABLE, y, WEIGHTS)
    assert found["column"] == list(TABLE)
    assert_allclose(found["importance"], by_brute_force(forest, TABLE, y, WEIGHTS), atol=1e-12)


@pytest.mark.parametrize(
    ("forest", "y"),
    [
        (RandomForestRegressor(criterion="poisson"), Y.round()),
        (RandomForestClassifier(class_weight="balanced_subsample"), LABELS),
        (cartcore.QuantileForestRegressor(), Y),
        (cartcore.TunedForestRegressor(criterion="gamma"), Y),
        (cartcore.TunedForestClassifier(class_weight="balanced"), LABELS),
    ],
)
def test_noise_of_many_levels_is_told_from_a_flag(forest, y, tmp_path):
    forest.set_params(n_estimators=60, random_state=0, n_jobs=1).fit(TABLE, y)
    found = pd.DataFrame(oob_importances(forest, TABLE, y)).set_index("column")
    scores = found["importance"] / found["se"]
    assert scores[["size", "flag"]].min() > 3 > scores[["town", "junk"]].abs().max()
    assert found.loc["same"].tolist() == [0, 0]
    cartcore.save(forest.set_params(n_jobs=3), tmp_path / "forest.cart")
    again = oob_importances(cartcore.load(tmp_path / "forest.cart"), TABLE, y)
    assert_array_equal(again["importance"], found["importance"])


def test_the_error_counts_groups_and_not_their_copied_rows(tmp_path):
    groups, errors = np.arange(N) % 40, []
    for given in groups, None:
        forest = cartcore.TunedForestRegressor(40, random_state=0)
        forest.fit(X[groups], X[groups, 0], groups=given)
        errors.append(oob_importances(forest, X[groups], X[groups, 0])["se"][0])
        cartcore.save(forest, tmp_path / f"{len(errors)}.cart")
    assert errors[0] > 1.5 * errors[1]
    with pytest.raises(AttributeError, match="does not hold the groups"):
        oob_importances(cartcore.load(tmp_path / "1.cart"), X[groups], X[groups, 0])


def test_a_sample_of_many_rows_gives_a_like_answer_with_a_wider_error(monkeypatch):
    forest = RandomForestRegressor(20, random_state=0).fit(X, X[:, 0])
    whole = oob_importances(forest, X, X[:, 0])
    monkeypatch.setattr("cartcore.reading.importances.ENOUGH_ROWS", 10)
    part = oob_importances(forest, X, X[:, 0])
    assert 0 < abs(part["importance"][0] - whole["importance"][0]) < 3 * part["se"][0]
    assert part["se"][0] > whole["se"][0]


def test_sparse_rows_and_pipelines_give_the_same():
    forest, y = RandomForestRegressor(10, max_depth=3, random_state=0), X[:, 1]
    expected = oob_importances(forest.fit(X, y), X, y)
    assert expected["column"] == ["x0", "x1", "x2", "x3"]
    assert_array_equal(oob_importances(forest, sparse.csc_array(X), y)["se"], expected["se"])
    pipeline = make_pipeline(StandardScaler(), forest).fit(X, y)
    assert_allclose(oob_importances(pipeline, X, y)["importance"], expected["importance"])


@pytest.mark.parametrize("kind", [RandomForestClassifier, cartcore.TunedForestClassifier])
@pytest.mark.parametrize(
    ("rows", "shift"), [(slice(None, None, -1), 0), (slice(1, None), 0), (slice(None), 1)]
)
def test_other_rows_are_refused(kind, rows, shift):
    forest = kind(5, random_state=0).fit(TABLE, LABELS)
    with pytest.raises(ValueError, match="fitted on, in the same order"):
        oob_importances(forest, TABLE[rows], LABELS[rows] + shift)


@pytest.mark.parametrize(
    ("forest", "y"),
    [
        (cartcore.TunedForestRegressor(40), Y),
        (cartcore.TunedForestRegressor(9, criterion="poisson"), Y),
        (cartcore.TunedForestClassifier(1), Y > 2),
        (cartcore.TunedForestClassifier(9, class_weight="balanced"), LABELS),
    ],
)
def test_a_tuned_forest_refuses_other_targets_or_weights(forest, y):
    forest.set_params(random_state=0).fit(TABLE, y, WEIGHTS + 1)
    assert oob_importances(forest, TABLE, y, WEIGHTS + 1)["importance"].argmax() == 0
    for arguments in (y[::-1], WEIGHTS + 1), (y, None):
        with pytest.raises(ValueError, match="fitted on, in the same order"):
            oob_importances(forest, TABLE, *arguments)


def test_what_has_no_row_out_of_bag_is_refused():
    with pytest.raises(ValueError, match="bootstrap=True"):
        oob_importances(cartcore.ExtraTreesRegressor(2).fit(X, Y), X, Y)
    with pytest.raises(TypeError, match="needs a forest"):
        oob_importances(cartcore.DecisionTreeRegressor().fit(X, Y), X, Y)
