"""Parameters, fitted state and the methods that both estimators have."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cartcore import DecisionTreeClassifier, DecisionTreeRegressor

X = np.random.default_rng(0).random((50, 10))
Y = (X[:, 0] + X[:, 1] > 1) * 1

BAD_PARAMETERS = {
    "criterion": ["mse", None],
    "splitter": ["worst"],
    "max_depth": [0, 2.0, True, "3"],
    "min_samples_split": [1, 0.0, 1.5, None],
    "min_samples_leaf": [0, 1.0, np.nan],
    "min_weight_fraction_leaf": [-0.1, 0.6],
    "min_impurity_decrease": [-1, np.nan, "0"],
    "max_leaf_nodes": [1, 2.5],
    "max_features": [0, 1.5, "auto"],
    "random_state": [-1, 2**64, 0.5],
    "ccp_alpha": [-1e-9, np.zeros(2)],
    "monotonic_cst": [[2] * 10, 1, {0: 2}, np.zeros((10, 1))],
    "categorical_features": ["town", 3],
    "categorical_split": ["all"],
    "search": ["fast"],
    "n_jobs": [0, 1.0],
    "verbose": [-1],
}


@pytest.fixture(params=[DecisionTreeClassifier, DecisionTreeRegressor])
def kind(request):
    return request.param


def rules_of(model, weights=None):
    return model._pose(X, Y, weights).growth


@pytest.mark.parametrize("name", BAD_PARAMETERS)
def test_bad_parameters_are_refused_by_name(kind, name):
    for value in BAD_PARAMETERS[name]:
        with pytest.raises(ValueError, match=f"The '{name}' parameter of {kind.__name__} must be"):
            kind(**{name: value}).fit(X, Y)


def test_every_parameter_has_a_requirement(kind):
    assert kind().get_params().keys() <= kind._requirements.keys()


@pytest.mark.parametrize(
    ("name", "given", "resolved"),
    [
        ("min_samples_leaf", 0.05, 3),
        ("min_samples_leaf", np.int8(4), 4),
        ("min_samples_split", 0.01, 2),
        ("min_samples_split", 1.0, 50),
        ("max_features", "sqrt", 3),
        ("max_features", "log2", 3),
        ("max_features", 0.01, 1),
        ("max_features", 0.55, 5),
        ("max_features", 99, None),
    ],
)
def test_fractions_resolve_to_counts(kind, name, given, resolved):
    assert getattr(rules_of(kind(**{name: given})), name) == resolved


def test_friedman_mse_is_squared_error():
    assert rules_of(DecisionTreeRegressor(criterion="friedman_mse")).criterion == "squared_error"


def test_fractions_leave_out_rows_of_weight_zero(kind):
    assert rules_of(kind(min_samples_leaf=0.2), np.arange(50) < 10).min_samples_leaf == 2


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_gives_a_new_seed_to_each_fit(generator):
    model = DecisionTreeRegressor(max_features=1, random_state=generator(0))
    first, second = rules_of(model).seed, rules_of(model).seed
    assert first != second
    assert rules_of(model.set_params(random_state=generator(0))).seed == first


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"monotonic_cst": [0, 1]}, [0, 1], "monotonic_cst .* column 1 "),
        ({"monotonic_cst": [1, 0]}, np.eye(2), "multiple outputs"),
        ({"monotonic_cst": [1]}, [0, 1], "X has 2 features"),
    ],
)
def test_unsupported_combinations_are_refused_by_name(params, y, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeRegressor(**params).fit([[0, "a"], [1, "b"]], y)


def test_a_failed_fit_leaves_the_model_whole(kind, monkeypatch):
    def run_out_of_memory(*_):
        raise MemoryError

    model = kind().fit(X, Y)
    before = dict(vars(model))
    monkeypatch.setattr(kind, "_grow", run_out_of_memory)
    with pytest.raises(MemoryError):
        model.fit(X[:, :2], Y + 5)
    assert all(value is before[name] for name, value in vars(model).items())


def test_parameters_are_shown_and_set(kind):
    model = kind().set_params(max_depth=3)
    assert repr(model) == f"{kind.__name__}(max_depth=3)"
    with pytest.raises(ValueError, match="Invalid parameter 'depth'"):
        model.set_params(max_depth=4, depth=4)
    assert model.get_params()["max_depth"] == 3
    assert model._repr_mimebundle_() == {"text/plain": repr(model)}
    assert "<=" in model.fit(X, Y)._repr_mimebundle_()["text/plain"]


def test_a_pickle_predicts_alike(kind):
    model = kind(max_depth=2).fit(X, Y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_predictions_are_the_callers_to_change():
    model = DecisionTreeClassifier(max_depth=1).fit(X, Y)
    shares = model.predict_proba(X)
    assert_array_equal(shares, model.tree_.value[model.apply(X), 0])
    assert_array_equal(np.exp(model.predict_log_proba(X)).round(12), shares.round(12))
    shares[:] = 0
    assert model.predict_proba(X).sum() == pytest.approx(50)


@pytest.mark.parametrize("y", [Y, np.zeros(50), X[:, 2]], ids=["small", "root only", "full"])
def test_decision_path_lists_the_nodes_that_a_row_passes(y):
    model = DecisionTreeRegressor().fit(X, y)
    tree, expected = model.tree_, np.zeros((50, model.tree_.node_count), int)
    for row, passed in zip(X, expected, strict=True):
        node = 0
        while node != -1:
            passed[node] = 1
            goes_left = row[tree.feature[node]] <= tree.threshold[node]
            node = (tree.children_left if goes_left else tree.children_right)[node]
    paths = model.decision_path(X)
    assert_array_equal(paths.toarray(), expected)
    assert paths.has_sorted_indices


def test_importing_does_not_load_numpys_generators():
    script = """
import sys, numpy
before = "numpy.random" in sys.modules  # NumPy 1 loads it by itself
import cartcore
print(before == ("numpy.random" in sys.modules))
"""
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr


def test_arrays_need_no_other_library():
    script = """
import sys, cartcore
model = cartcore.DecisionTreeClassifier()
try:
    model.predict([[0]])
except cartcore.NotFittedError:
    model.fit([[0], [1]], ["a", "b"]).score([[0]], ["a"])
    print({"sklearn", "scipy", "pandas", "narwhals", "tqdm", "matplotlib"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr
