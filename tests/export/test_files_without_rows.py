"""A file holds the model and not its training rows, and the model that it gives back works."""

import pickle
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit

import cartcore
from cartcore import DecisionTreeRegressor, PrunedTreeCV, RandomForestClassifier

pytestmark = pytest.mark.filterwarnings("error")

N_ROWS = 311
rng = np.random.default_rng(0)
NAMES = [f"person-{row:03}" for row in range(N_ROWS)]
X = pd.DataFrame(
    {
        "name": NAMES,
        "age": rng.random(N_ROWS),
        "rank": pd.Categorical(NAMES, rng.permutation(NAMES), ordered=True),
        "account": pd.Categorical(rng.permutation(N_ROWS) + 7_654_000),
        "town": rng.choice(["Ayr", "Bath"], N_ROWS),
    }
)
Y = 10 * (X["age"] > 0.5) + 4 * (X["town"] == "Ayr") + rng.normal(0, 0.1, N_ROWS)
GRADES = (Y / 2).round().astype(int)
FOREST = {"max_depth": 2, "max_features": None, "oob_score": True, "random_state": 0}
FOLDS = PredefinedSplit(np.arange(N_ROWS) % 3)
SMALL = DecisionTreeRegressor(ccp_alpha=0.5)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.cart"


def through_file(model, path):
    cartcore.save(model, path)
    return cartcore.load(path)


@pytest.mark.parametrize(
    "model",
    [
        SMALL,
        cartcore.ModelTreeRegressor(max_depth=1),
        PrunedTreeCV(SMALL, cv=FOLDS),
        PrunedTreeCV(SMALL, cv=list(FOLDS.split())),
        RandomForestClassifier(40, class_weight="balanced", **FOREST),
        cartcore.RandomForestRegressor(40, **FOREST).set_params(
            oob_score=partial(metrics.r2_score, sample_weight=np.full(N_ROWS, 7_654_000))
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_file_tells_of_no_row(model, path):
    twin = through_file(model.fit(X, GRADES), path)
    document = zipfile.ZipFile(path).read("model.json")
    assert not any(text in document for text in (b"person-", b"7654", b"array("))
    with np.load(path) as members:
        sizes = {name: members[name].size for name in members if name != "model.json"}
    for name, size in sizes.items():  # a forest's trees lie end to end
        assert size < (20 * len(model) if name.startswith("trees/") else N_ROWS / 3)
    for rows in X, X.assign(name="new")[::-1], X[X.columns[::-1]]:
        assert_array_equal(twin.predict(rows), model.predict(rows))
    omitted = [column.omitted_levels for column in twin.schema_.columns]
    assert (omitted[0], omitted[2], omitted[3]) == ("text", "text", "numbers")
    assert model.schema_.columns[0].levels == tuple(NAMES)


def test_what_a_file_left_out_says_so(path):
    searched = through_file(PrunedTreeCV(DecisionTreeRegressor(), 3).fit(X, Y), path)
    assert b"full_estimator/" not in path.read_bytes()
    forest = RandomForestClassifier(40, class_weight={0: 2}, **FOREST).fit(X, GRADES)
    numbers = cartcore.RandomForestRegressor(40, **FOREST).fit(X, Y)
    for model, name in [
        (searched, "full_estimator_"),
        (through_file(forest, path), "oob_decision_function_"),
        (through_file(forest, path), "estimators_samples_"),
        (through_file(numbers, path), "oob_prediction_"),
    ]:
        for twin in model, pickle.loads(pickle.dumps(model)), through_file(model, path):
            with pytest.raises(AttributeError, match=f"does not hold.*{name}.*pickle keeps"):
                getattr(twin, name)
    assert_array_equal(through_file(numbers, path).estimators_samples_, numbers.estimators_samples_)


@pytest.mark.parametrize(
    "read",
    [
        cartcore.export_text,
        cartcore.export_sql,
        cartcore.export_html,
        cartcore.export_graphviz,
        cartcore.rules,
        cartcore.export_onnx,
        lambda model: cartcore.alternatives(model, X, Y),
        lambda model: cartcore.explain(model, X[:1]),
        lambda model: cartcore.leaf_table(model, X, Y),
        lambda model: cartcore.shap_values(model, X[:9]),
        lambda model: model.prune(n_leaves=2).predict(X),
        lambda model: model.prune_reduced_error(X, Y).predict(X),
    ],
)
def test_a_loaded_tree_reads_as_it_did(read, path):
    model = SMALL.fit(X, Y)
    assert repr(read(through_file(model, path))) == repr(read(model))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_warm_start_on_a_loaded_forest_learns_the_levels_again(is_sparse, path):
    rows, options = X, FOREST | {"class_weight": {0: 2}, "warm_start": True}
    if is_sparse:
        rows = sparse.csr_array(np.column_stack([Y, np.arange(N_ROWS) % 5]))
        options["categorical_features"] = [1]
    forest = RandomForestClassifier(40, **options).fit(rows, GRADES)
    twin = through_file(forest, path)
    assert twin.schema_.omitted_columns
    for each in forest, twin:
        each.set_params(n_estimators=50, max_depth=None, max_features=1).fit(rows, GRADES)
    assert twin.schema_ == forest.schema_
    assert_array_equal(twin.oob_decision_function_, forest.oob_decision_function_)
    assert_array_equal(twin.estimators_samples_, forest.estimators_samples_)
