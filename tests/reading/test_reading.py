import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_matrix
from sklearn.model_selection import GridSearchCV

from cartcore import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ModelTreeRegressor,
    PrunedTreeCV,
    explain,
    export_text,
    rules,
)
from cartcore.tree import Equations
from specimens import KINDS, SIZES, chain, fit_on_noise, mixed_table, passes, recounted


def staircase(x):
    return DecisionTreeRegressor().fit(pd.DataFrame({"x": x}), np.arange(len(x)))


@pytest.mark.parametrize("kind", KINDS)
def test_each_row_meets_the_rule_of_its_leaf_and_no_other(kind):
    model, X = fit_on_noise(kind, mixed_table(0, 120)), mixed_table(1, unseen=True)
    leaves, predictions, found = model.apply(X), model.predict(X), rules(model)
    assert len(found) == model.get_n_leaves()
    assert sum(rule.rows for rule in found) == 120
    for rule in found:
        met = np.ones(len(X), bool)
        for condition in rule.conditions:
            met &= passes(condition, X[condition.name])
        assert np.array_equal(met, leaves == rule.leaf)
        assert len({condition.name for condition in rule.conditions}) == len(rule.conditions)
        assert len(str(rule).splitlines()) == 1
        if kind != "equations":
            assert (predictions[met] == rule.prediction).all()


@pytest.mark.parametrize("kind", KINDS)
def test_explain_agrees_with_rules_and_predict_however_the_row_is_held(kind):
    model, X = fit_on_noise(kind, mixed_table(0, 120)), mixed_table(1, 8, unseen=True)
    by_leaf = {rule.leaf: rule for rule in rules(model)}
    for at, (leaf, prediction) in enumerate(zip(model.apply(X), model.predict(X), strict=True)):
        row, table = X.iloc[at], X.iloc[[at], ::-1]
        for form in row, row[::-1].to_dict(), row.tolist(), table, pa.table(table):
            why = explain(model, form)
            assert why.rule == by_leaf[leaf]
            assert np.array_equal(why.prediction, prediction)
            for name, value in why.values.items():
                assert pd.isna(row[name]) if value is None else value == row[name]


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(("fitted", "given"), [([0, 1], [1, 0]), ([1, 0], [0, 1])])
def test_explain_takes_numbered_columns_by_position_as_predict_does(fitted, given):
    model = DecisionTreeRegressor().fit(pd.DataFrame([[0, 0], [9, 0]], columns=fitted), [1, 2])
    row = pd.DataFrame([[8, 3]], columns=given)
    for form in row, row.iloc[0], {given[1]: 8, given[0]: 3}:
        why = explain(model, form)
        assert (why.prediction, *why.values.values()) == (model.predict(row)[0], 8)


def test_the_three_forms_of_one_small_tree():
    X = pl.DataFrame({"age": [20, 30, 40, 50, 45, None], "job": [*"aaaab", "a"]})
    y = ["no", "no", "yes", "yes", "no", "no"]
    model = DecisionTreeClassifier().fit(X, y)
    model = recounted(model, X.to_pandas(), y)
    assert export_text(model).splitlines() == [
        "all  [6 rows, 33.3% yes]",
        "|- age <= 35 or missing -> no  [3 rows, 0% yes]",
        "`- age > 35  [3 rows, 66.7% yes]",
        "   |- job = 'a' -> yes  [2 rows, 100% yes]",
        "   `- job = 'b' -> no  [1 row, 0% yes]",
    ]
    rule = rules(model)[1]
    assert str(rule) == "if age > 35 and (job != 'b' or missing) then yes  [2 rows, 100% yes]"
    assert str(explain(model, {"job": None, "age": 41})).splitlines() == [
        "age > 35  (this row: 41)",
        "job != 'b' or missing  (this row: missing)",
        "-> yes  [2 rows, 100% yes]",
    ]


@pytest.mark.parametrize("kind", ["classes", "several_classes", "regression"])
def test_rules_carry_the_probabilities_of_their_rows(kind):
    X = mixed_table(0, 60)
    model = fit_on_noise(kind, X, max_depth=2)
    found = {rule.leaf: rule.probabilities for rule in rules(model)}
    for row, leaf in enumerate(model.apply(X)):
        if kind == "regression":
            assert found[leaf] is None
        elif kind == "classes":
            assert found[leaf] == dict(
                zip(model.classes_, model.predict_proba(X[row:])[0], strict=True)
            )
        else:
            assert list(found[leaf][1].values()) == model.predict_proba(X[row:])[1][0].tolist()


def test_rules_show_as_lines_or_as_a_table_of_plain_text():
    found = rules(DecisionTreeClassifier().fit(pd.DataFrame({"<b>": [0, 1]}), ["<i>", "&"]))
    assert repr(found).splitlines() == list(map(str, found))
    cells = [cell.text for cell in ElementTree.fromstring(found._repr_html_()).iter("td")]
    assert cells[:4] == ["1", "<b> <= 0.5", "<i>", "1 row, 100% class <i>"]
    assert "the first 200 of 301 rules" in rules(chain(300))._repr_html_()


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([0.001, 0.002], "x <= 0.0015"),
        ([2013, 2014], "x <= 2013.5"),
        ([1_700_000_000, 1_700_000_001], "x <= 1700000000.5"),
        ([-np.inf, -1.7976931348623157e308], "x <= -inf"),
        ([1.0, np.nan], "x is present"),
        ([np.nan, 1.0], "x is missing"),
        ([False, True], "x = False"),
        (pd.Categorical(["S", "L"], SIZES, ordered=True), "x <= 'M'"),
        (pd.to_datetime(["1969-12-30", "1970-01-01"]), "x <= 1969-12-31"),
        (pd.to_datetime([0, 1], unit="s"), "x <= 1970-01-01 00:00:00.5"),
        (pd.to_datetime([0, 1], unit="us"), "x <= 1970-01-01 00:00:00.0000005"),
        (pd.date_range("2020-01-01", periods=2, tz="Asia/Tokyo"), "x <= 2020-01-01 03:00:00 UTC"),
        (pd.to_timedelta([1, 2], unit="D"), "x <= 1 day 12:00:00"),
        (pd.to_timedelta([-2, -1], unit="s"), "x <= -(00:00:01.5)"),
    ],
)
def test_each_kind_of_column_is_printed_in_its_own_terms(x, expected):
    assert f"- {expected} ->" in export_text(staircase(x))


@pytest.mark.parametrize(
    "x",
    [
        1 + np.arange(12) * 2.0**-52,
        1e18 + np.arange(12) * 1024.0,
        np.arange(12) * 1e-300,
        pd.date_range("2020-01-01", periods=12, freq="s"),
    ],
)
def test_different_thresholds_never_print_alike(x):
    assert len(set(re.findall(r"x <= (.+?)(?: or | ->|  \[)", export_text(staircase(x))))) == 11


def test_rules_merge_into_ranges_and_print_exact_thresholds():
    model = staircase([0.1, 0.2, 0.4])
    [condition] = rules(model)[1].conditions
    assert (condition.low, condition.high) == (0.1 / 2 + 0.2 / 2, 0.2 / 2 + 0.4 / 2)
    assert str(condition).startswith("0.15000000000000002 < x <= 0.30000000000000004")
    assert "x <= 0.15 " in export_text(model)


def test_dates_as_labels_stay_dates():
    model = DecisionTreeClassifier().fit([[0]], np.array(["2020-01-01"], "M8[ns]"))
    assert str(rules(model)[0].prediction).startswith("2020-01-01")
    assert str(explain(model, [0]).prediction).startswith("2020-01-01")


def test_a_sparse_row_is_explained():
    assert explain(chain(3, n_features=2), csr_matrix([[0, 2]])).values == {"x0": 0, "x1": 2}


def test_a_tree_5000_deep_exports():
    model = chain(5000)
    assert export_text(model, max_depth=None).count("->") == 5001
    assert str(rules(model)[7]) == "if 6.5 < x0 <= 7.5 then 7.0  [1 row]"
    assert str(explain(model, [0]).rule.conditions[0]) == "x0 <= 0.5 or missing"


def test_a_cut_tree_says_so():
    lines = export_text(chain(30), max_depth=2).splitlines()
    assert lines[2].endswith("[29 rows, 29 leaves not shown]")
    assert lines[-1] == "Cut at depth 2: the whole tree has depth 30 and 31 leaves."
    assert "Cut" not in export_text(chain(2), max_depth=2)


def test_a_tree_of_one_leaf():
    model = DecisionTreeClassifier().fit(np.zeros((1000, 1)), np.arange(1000) == 0)
    assert export_text(model) == "all -> False  [1,000 rows, 0.10% True]"
    assert str(rules(model)[0]) == "always False  [1,000 rows, 0.10% True]"


def test_a_model_tree_shows_its_equations():
    model = chain(1, n_features=2)
    coef = np.array([[0, 0], [2, 0], [-0.5, 1 / 3]])
    low, high = np.array([[-np.inf, -np.inf, 0], [np.inf, np.inf, 9]])
    equations = Equations(np.int32([0, 1]), np.array([19.5, 4]), coef, np.arange(3.0), low, high)
    tree = replace(model.tree_, equations=equations, saw_missing=np.zeros(3, np.uint8))
    model = model._with_tree(tree)
    assert export_text(model).splitlines()[1:] == [
        "|- x0 <= 0.5 -> 1 + 2 * x0  [1 row]",
        "`- x0 > 0.5 -> 2 - 0.5 * x0 + 0.333333 * x1 within [0, 9]  [1 row]",
        "In an equation, a missing value counts as: x0 = 19.5, x1 = 4.",
    ]
    assert rules(model)[1].prediction.coef == {"x0": -0.5, "x1": 1 / 3}
    assert "within [0, 9]  (this row: x0 = 1, x1 = missing)" in str(explain(model, [1, None]))


@pytest.mark.parametrize("clip", [True, False])
def test_a_printed_equation_predicts_although_its_terms_cancel(clip):
    x = 1.7e9 + np.arange(50.0)
    y = 1.23456789 * (x - x[0])
    text = export_text(ModelTreeRegressor(clip=clip).fit(x[:, None], y))
    intercept, slope = map(float, re.search(r"-> (\S+) \+ (\S+) \* x0", text).groups())
    assert intercept + slope * x == pytest.approx(y, abs=1e-3)


def test_an_equation_gives_the_unit_of_its_times():
    days = np.arange(5)
    X = pd.DataFrame({"day": np.datetime64("2020-01-01") + days, "idle": 0})
    X["wait"] = pd.to_timedelta([0, 2, 1, 0, 2], "h")
    model = ModelTreeRegressor().fit(X, days + X["wait"].dt.seconds)
    tree, fills, origin = export_text(model).splitlines()
    for text in tree, str(rules(model)[0]), str(explain(model, X[:1])):
        assert "* microseconds(day) + " in text
        assert "* microseconds(wait) within" in text
    assert fills.endswith("counts as: day = 2020-01-03, wait = 01:00:00.")
    assert "1970-01-01" in origin


def test_missing_values_are_not_shown_where_they_cannot_arrive():
    model = DecisionTreeRegressor().fit([[1], [2], [3], [np.nan]], [1, 2, 4, 50])
    assert export_text(model).count("missing") == 1


def test_the_tree_is_found_inside_nested_searches():
    search = GridSearchCV(PrunedTreeCV(DecisionTreeRegressor(), cv=2), {"rule": ["min"]}, cv=2)
    search.fit(np.arange(20).reshape(-1, 1) % 2, np.arange(20) % 2)
    assert [rule.prediction for rule in rules(search)] == [0, 1]


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: PrunedTreeCV(model, cv=2)])
def test_a_notebook_shows_the_tree_with_its_words_escaped(wrap):
    X = pd.DataFrame({"<b>": [0, 1] * 10})
    bundle = wrap(DecisionTreeClassifier()).fit(X, X["<b>"])._repr_mimebundle_()
    assert "<b> <= 0.5" in bundle["text/plain"]
    assert "&lt;b&gt; &lt;= 0.5" in bundle["text/html"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda _: rules(DecisionTreeRegressor()), ValueError, "not fitted"),
        (lambda _: rules(PrunedTreeCV(DecisionTreeRegressor())), ValueError, "not fitted"),
        (lambda model: rules(model.tree_), TypeError, "fitted cartcore tree"),
        (lambda model: export_text(model, max_depth=-1), ValueError, "max_depth"),
        (lambda model: explain(model, [[1], [2]]), ValueError, "one row"),
        (lambda model: explain(model, pd.DataFrame({"x": [1, 2]})), ValueError, "one row"),
        (lambda model: explain(model, [1, 2]), ValueError, "expecting 1 features"),
        (lambda model: explain(model, {"y": 1}), ValueError, r"lacks the column\(s\) \['x'\]"),
    ],
)
def test_bad_calls_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(staircase([1, 2]))


def test_a_row_of_a_record_batch_is_explained():
    X = pa.record_batch({"x": ["a", "b", None]})
    found = explain(DecisionTreeRegressor().fit(X, [0, 1, 2]), X[1:2])
    assert (found.values, found.prediction) == ({"x": "b"}, 1)
