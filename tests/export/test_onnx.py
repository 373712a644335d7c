"""The exported model must give the estimator's answers to the bit, wherever it is run."""

import re

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from sklearn.ensemble import BaggingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cartcore import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ModelTreeRegressor,
    PrunedTreeCV,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    export_onnx,
    export_sql,
    load,
    save,
    to_sklearn,
)
from cartcore.estimators.unwrapping import unwrap
from cartcore.export import onnx as exporter
from cartcore.export import onnx_trees
from cartcore.export.parts import used_features
from cartcore.tree.schema import to_microseconds
from specimens import AWKWARD, KINDS, TUNED, chain, fit_on_noise, mixed_table, tuned, tuned_table

onnxruntime = pytest.importorskip("onnxruntime", reason="it has no wheels for the newest Python")


def run(model, X, rtol=0):
    """The outputs by name, on which onnxruntime and the reference evaluator must agree."""
    exported = export_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    assert exported.ByteSize() <= estimated_bytes(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        exported.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    if isinstance(X, np.ndarray):
        feed = {"X": X}
    else:
        feed = {one.name: as_input(X[one.name], one.type)[:, None] for one in session.get_inputs()}
    names, answers = [one.name for one in session.get_outputs()], session.run(None, feed)
    sample = slice(None, None, 1 + len(X) // 300)  # the reference evaluator is slow
    reference = ReferenceEvaluator(exported).run(None, {k: v[sample] for k, v in feed.items()})
    for theirs, ours in zip(reference, answers, strict=True):
        if ours.dtype.kind == "f":
            assert_allclose(theirs, ours[sample], rtol=rtol)
        else:
            assert theirs.tolist() == ours[sample].tolist()
    return dict(zip(names, answers, strict=True))


def estimated_bytes(model):
    fitted = unwrap(model, forests=True)
    return exporter._model_bytes(fitted, used_features(fitted))


def as_input(column, kind):
    if kind == "tensor(string)":
        return column.to_numpy(object)
    if column.dtype.kind in "Mm":
        return to_microseconds(column.to_numpy(f"{column.dtype.kind}8[us]"))
    return column.astype(object).to_numpy(float, na_value=np.nan)


def assert_same_answers(model, X):
    got, predictions = run(model, X), model.predict(X)
    if not hasattr(model, "predict_proba"):
        expected = {"prediction": predictions}
    elif predictions.ndim == 1:
        expected = {"label": predictions, "probabilities": model.predict_proba(X)}
    else:
        expected = {f"label_{at}": labels for at, labels in enumerate(predictions.T)}
        expected |= {f"probabilities_{at}": p for at, p in enumerate(model.predict_proba(X))}
    assert {name: values.tolist() for name, values in got.items()} == {
        name: values.tolist() for name, values in expected.items()
    }


def leaf_per_row(X, **parameters):
    return DecisionTreeRegressor(**parameters).fit(X, np.arange(len(X)) / 7)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_tree_on_every_kind_of_column(kind, seed):
    training = mixed_table(seed)
    X = pd.concat([training, mixed_table(9, unseen=True)], ignore_index=True)
    assert_same_answers(fit_on_noise(kind, training, seed), X)


@pytest.mark.parametrize("name", mixed_table(0, 1).columns)
@pytest.mark.parametrize("categorical", ["from_dtype", [0]])
def test_each_column_alone(name, categorical):
    training = mixed_table(2, 60)[[name]]
    X = pd.concat([training, mixed_table(3, unseen=True)[[name]]], ignore_index=True)
    assert_same_answers(leaf_per_row(training, categorical_features=categorical), X)


def test_costs_and_shrinkage_are_kept():
    X = mixed_table(0)
    y = (X.iloc[:, 0] > 0) ^ (np.arange(len(X)) % 4 == 0)
    tree = DecisionTreeClassifier(costs={(True, False): 9}, min_samples_leaf=20)
    model = PrunedTreeCV(tree, cv=3, shrinkage=30).fit(X, y)
    assert (model.predict(X) != model.predict_proba(X).argmax(axis=1)).any()
    assert_same_answers(model, X)


def test_an_array_is_one_input_that_keeps_float64():
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=200) * 10.0 ** rng.integers(-320, 307, 200))
    x = np.concatenate([[-np.inf], x, [np.inf, np.nan]])
    model = DecisionTreeClassifier().fit(x[:, None], np.arange(len(x)) % 3)
    cuts = model.tree_.threshold[model.tree_.feature >= 0]
    probes = np.concatenate([x, cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    assert_same_answers(model, probes[:, None])


@pytest.mark.parametrize("n_levels", [5, 70, 400])
def test_sets_of_many_codes_within_one_another(n_levels):
    rng = np.random.default_rng(0)
    X = rng.integers(-2, n_levels, (3000, 6)).astype(float)
    X[rng.random(X.shape) < 0.05] = np.nan
    model = DecisionTreeRegressor(categorical_features=range(5)).fit(
        X[:1500], rng.normal(size=1500)
    )
    assert_same_answers(model, np.vstack([X, X + 0.5, -X]))


@pytest.mark.parametrize("types", [(np.float32, np.float64), (np.float64, np.float32)])
def test_levels_are_found_in_the_other_width_of_float(types):
    training, X = (pd.DataFrame({"x": np.array([0.1, 1 / 3, 2, -7e-9], kind)}) for kind in types)
    got = run(leaf_per_row(training, categorical_features=["x"]), X)
    assert_array_equal(got["prediction"], np.arange(4) / 7)


@pytest.mark.parametrize("gap", ["", None, np.nan, pd.NA])
def test_a_gap_in_text_may_be_given_in_any_usual_way(gap):
    model = DecisionTreeRegressor().fit(pd.DataFrame({"x": [*"aaab", None]}), [0, 0, 0, 1, 2])
    X = pd.DataFrame({"x": pd.Series(["new", "b", gap], dtype=object)})
    assert run(model, X)["prediction"].tolist() == [0, 1, 2]


def test_names_and_labels_stay_text():
    names = [*filter(None, AWKWARD), "v0", "v1", "X", "年齢"]
    X = pd.DataFrame(np.eye(len(names)), columns=names)
    assert_same_answers(DecisionTreeClassifier().fit(X, names), X)


def test_a_lone_leaf_and_a_deep_chain():
    X = np.append(np.linspace(-1, 1201, 60), np.nan)[:, None]
    assert_same_answers(DecisionTreeClassifier().fit([[0]], [True]), X)
    assert_same_answers(chain(1200), X)


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_a_forest_answers_to_the_bit(kind):
    training, X = mixed_table(0), mixed_table(1, unseen=True)
    y = np.random.default_rng(0).integers(0, 3, len(training))
    forest = kind(3, max_depth=8, random_state=0, warm_start=True).fit(training, y)
    forest.set_params(n_estimators=4, min_samples_split=999).fit(training, y)
    got = run(forest, X)
    if kind is RandomForestRegressor:
        assert_array_equal(got["prediction"], forest.predict(X))
    else:
        assert_array_equal(got["probabilities"], forest.predict_proba(X))
        assert_array_equal(got["label"], forest.predict(X))


@pytest.mark.parametrize("kind", TUNED)
def test_a_tuned_forest(kind):
    model, X = tuned(kind), tuned_table(1, 300)[0]
    got = run(model, X, rtol=1e-12)
    assert_array_equal(got.get("label", got.get("prediction")), model.predict(X))
    if "probabilities" in got:
        assert_allclose(got["probabilities"], model.predict_proba(X), rtol=1e-12)


def random_case(seed):
    """A model of any kind and size, and rows with gaps and with levels that it has not seen."""
    rng = np.random.default_rng(seed)
    n = rng.choice([3, 20, 150, 600])

    def column():
        codes = rng.integers(0, rng.choice([1, 2, 5, 30, 70, 300]), 2 * n)
        kinds = (
            codes / 3,
            codes.astype(str),
            pd.Categorical(codes),
            pd.Categorical(codes, ordered=True),
        )
        return pd.Series(kinds[rng.integers(4)]).mask(rng.random(2 * n) < rng.choice([0, 0.1, 0.6]))

    X = pd.DataFrame({f"c{at}": column() for at in range(rng.integers(1, 6))})
    X["number"] = rng.integers(0, rng.choice([1, 9]), 2 * n)
    numbers, labels = rng.normal(size=n), rng.random(n) < rng.choice([0.02, 0.5])
    n_trees = int(rng.integers(1, 8))
    model, y = [
        (DecisionTreeClassifier(), labels),
        (DecisionTreeRegressor(), numbers),
        (ModelTreeRegressor(min_samples_leaf=5), numbers),
        (RandomForestClassifier(n_trees, random_state=seed), labels),
        (RandomForestRegressor(n_trees, random_state=seed), numbers),
        (ExtraTreesClassifier(n_trees, random_state=seed), labels),
    ][seed % 6]
    model.set_params(max_depth=[1, 3, None, None][rng.integers(4)], categorical_split="subset")
    return model.fit(X[:n], y), X


@pytest.mark.parametrize("seed", range(24))
def test_random_models_in_few_stages_and_in_many(seed, monkeypatch):
    model, X = random_case(seed)
    assert_same_answers(model, X)
    limits = {"_COPIES_PER_SET": 0, "_COPIES_PER_MODEL": 0, "_LARGEST_SET": 4, "_MOST_DEPTH": 8}
    for name, limit in limits.items():
        monkeypatch.setattr(onnx_trees, name, limit)
    assert_same_answers(model, X)


def test_a_set_of_thousands_of_levels_does_not_overflow_the_stack():
    X = np.arange(30_000.0)[:, None]
    model = DecisionTreeRegressor(categorical_features=[0], categorical_split="subset")
    assert_same_answers(model.fit(X, X[:, 0] % 3), np.vstack([X, [[np.nan], [-1]]]))


def test_trees_of_one_leaf_anywhere_in_a_forest():
    X, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) < 1
    forest = RandomForestClassifier(20, random_state=0).fit(X, y)
    assert 1 < sum(tree.get_n_leaves() == 1 for tree in forest) < 20
    assert_same_answers(forest, X)


def test_a_root_may_have_a_leaf_on_either_side_in_any_tree():
    X = np.arange(8.0)[:, None]
    for y in 10 ** X[:, 0], 10 ** -X[:, 0]:
        assert_same_answers(RandomForestRegressor(4, bootstrap=False).fit(X, y), X)


def test_columns_that_no_split_reads_may_be_given_or_left_out():
    X = pd.DataFrame({"name": ["Ada", "None"] * 2, "x": [0.0, 0, 1, 1], "z": 0.0, "prediction": 0})
    exported = export_onnx(DecisionTreeRegressor().fit(X, X["x"])).SerializeToString()
    assert b"Ada" not in exported
    session = onnxruntime.InferenceSession(exported)
    assert [one.name for one in session.get_inputs()] == ["x"]
    for names in ["x"], ["name", "x", "z"]:
        [got] = session.run(None, {name: X[[name]].to_numpy() for name in names})
        assert got.tolist() == [0, 0, 1, 1]


def test_a_model_that_reads_no_column_counts_the_rows_of_the_first():
    X = pd.DataFrame({"name": ["Ada", "None"], "x": 0.0})
    assert_same_answers(DecisionTreeRegressor().fit(X, [3, 3]), X)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_loaded_model_exports_as_the_saved_one_does(is_named, tmp_path):
    X = mixed_table(0) if is_named else mixed_table(0).set_axis(range(10), axis=1)
    model = DecisionTreeRegressor(max_depth=1).fit(X, X.iloc[:, 0].fillna(0))
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert export_onnx(loaded) == export_onnx(model)
    assert export_sql(loaded) == export_sql(model)


@pytest.mark.parametrize("level", ["None", "nan", "<NA>"])
def test_a_level_that_a_python_gap_would_turn_into_is_pointed_out(level):
    model = leaf_per_row(pd.DataFrame({"x": [level, "a", None]}))
    with pytest.warns(UserWarning, match=f"'x' has the level '{level}'.* gaps as ''"):
        got = run(model, pd.DataFrame({"x": [level, "a", ""]}))
    assert_array_equal(got["prediction"], np.arange(3) / 7)


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_empty_level_stays_apart_from_gaps():
    for levels in ["", "a", None], ["", None]:
        X = pd.DataFrame({"x": levels})
        assert_same_answers(leaf_per_row(X), X)


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        (DecisionTreeRegressor(), "max_leaf_nodes"),
        (ModelTreeRegressor(max_depth=None, min_samples_leaf=4), "max_leaf_nodes"),
        (RandomForestClassifier(10, random_state=0), "max_leaf_nodes"),
        (RandomForestClassifier(10, random_state=0), "n_estimators"),
    ],
)
def test_a_model_too_large_is_refused_with_a_setting_that_fits(model, setting, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20_000, 2)), rng.integers(0, 5, 20_000)
    size = export_onnx(model.fit(X, y)).ByteSize()
    assert size <= estimated_bytes(model) < 1.15 * size
    monkeypatch.setattr(exporter, "_MOST_BYTES", size // 2)
    with monkeypatch.context() as patch:
        patch.delattr(exporter, "Graph")  # nothing may be built first
        with pytest.raises(ValueError, match="at most 2 GB") as refusal:
            export_onnx(model)
    model.set_params(**{setting: int(re.search(rf"{setting}=(\d+)", str(refusal.value))[1])})
    assert export_onnx(model.fit(X, y)).ByteSize() <= size // 2


@pytest.mark.parametrize("export", [export_onnx, export_sql, to_sklearn])
@pytest.mark.parametrize(
    "wrap", [BaggingRegressor, lambda tree: make_pipeline(StandardScaler(), tree)]
)
def test_a_tree_inside_something_that_changes_its_input_is_refused(wrap, export):
    with pytest.raises(TypeError, match=r"BaggingRegressor|Pipeline"):
        export(wrap(DecisionTreeRegressor()).fit([[0], [1]], [0, 1]))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"prediction": [0, 1]}, "input 'prediction'"),
        ({"": [0, 1]}, "input ''"),
        ({"x": pd.Categorical([1, "a"])}, "'x': its levels mix types"),
        ({"x": pd.Categorical([2**60, 2**60 + 1])}, "'x': its levels are too long"),
        ({"x": ["", "nan", "None", "<NA>"]}, "'x': .* no text is left for a gap"),
    ],
)
def test_what_onnx_cannot_hold_is_refused_by_name(columns, message):
    with pytest.raises(ValueError, match=message):
        export_onnx(leaf_per_row(pd.DataFrame(columns)))


def test_labels_that_are_dates_are_refused():
    with pytest.raises(ValueError, match=r"cannot hold the label .*2020"):
        export_onnx(DecisionTreeClassifier().fit([[0]], np.array(["2020"], "M8[D]")))


def test_a_quantile_forest_gives_its_mean():
    X, y = tuned_table(0)
    assert_same_answers(QuantileForestRegressor(3, random_state=0).fit(X, y), X)
