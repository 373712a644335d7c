"""What the text says of rates, levels and gaps, and scikit-learn's arguments."""

import ast
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from cartcore import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    PrunedTreeCV,
    explain,
    export_sql,
    export_text,
    leaf_table,
    rules,
)
from cartcore.estimators.unwrapping import unwrap
from cartcore.reading.outline import Outline
from cartcore.tree.conditions import walk
from cartcore.tree.notation import number_text, number_texts, percent_text, percent_texts
from specimens import chain, credit_table, fit_on_noise, mixed_table, recounted, unrecorded


def rates(text, label):
    return [float(rate) for rate in re.findall(rf"([\d.]+)% {label}", text)]


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_every_node_shows_the_observed_rate_of_the_rarer_class(class_weight):
    X, y = credit_table()
    model = recounted(
        DecisionTreeClassifier(max_depth=3, class_weight=class_weight).fit(X, y), X, y
    )
    expected = [100 * np.mean(y[rows] == "bad") for rows in model.decision_path(X).toarray().T > 0]
    text = export_text(model)
    assert rates(text, "bad") == pytest.approx(expected, abs=0.051)
    assert rates(repr(rules(model)), "bad") == rates(" ".join(re.findall("->.*", text)), "bad")
    assert text.endswith("The predictions are weighted.") == bool(class_weight)


def test_a_fit_records_what_it_observed():
    X, y = credit_table()
    model = DecisionTreeClassifier(class_weight="balanced").fit(X, y)
    assert export_text(model, None) == export_text(recounted(model, X, y), None)


@pytest.mark.parametrize("limit", [2, 10**6])  # one balanced leaf weighs as much as its rows
def test_shares_that_are_weighted_say_so(limit):
    X, y = credit_table()
    model = DecisionTreeClassifier(min_samples_split=limit, class_weight="balanced").fit(X, y)
    model = unrecorded(model)
    for text in export_text(model), repr(rules(model)), str(explain(model, X[:1])):
        assert text.count("%") - text.count("% of weight") == text.count(" (weighted)") > 0


def test_shrinkage_is_named_and_leaves_the_shares_as_observed():
    X, y = credit_table()
    model = PrunedTreeCV(DecisionTreeClassifier(max_depth=1), cv=3, shrinkage=100.0).fit(X, y)
    text, table = export_text(model), leaf_table(model, X, y)
    assert rates(text, "bad")[1:] == pytest.approx(100 * table["held_out_rate_bad"], abs=0.051)
    assert np.allclose(table["rate_bad"], table["held_out_rate_bad"])
    assert not np.allclose(table["rate_bad"], table["probability_bad"])
    assert text.endswith("The predictions are shrunk.")
    model = PrunedTreeCV(DecisionTreeRegressor(max_depth=1), cv=3, shrinkage=100.0)
    assert export_text(model.fit(X, (y == "bad") * 1.0)).count("(shrunk)") == 3


def test_costs_choose_the_class_that_is_shown():
    model = DecisionTreeClassifier(costs={("bad", "good"): 9}).fit(
        [[0]] * 4, ["bad"] + ["good"] * 3
    )
    line, note = export_text(model).splitlines()
    assert line == "all -> bad  [4 rows, 25.0% bad]"
    assert "least cost" in note
    assert leaf_table(model)["prediction"] == [rules(model)[0].prediction] == ["bad"]


def test_means_are_named_and_say_if_they_are_weighted():
    X, y = [[0], [0], [0], [1]], [1, 2, 6, 20]
    assert export_text(DecisionTreeRegressor().fit(X, y)).startswith("all  [4 rows, mean 7.25]")
    median = DecisionTreeRegressor(criterion="absolute_error").fit(X, y)
    assert export_text(median).startswith("all  [4 rows, median 4]")
    weighted = DecisionTreeRegressor().fit(X, y, [4, 2, 1, 1])
    assert export_text(weighted).splitlines()[:2] == [
        "all  [4 rows, mean 4.25 (weighted), 100% of weight]",
        "|- x0 <= 0.5 -> 2 (weighted)  [3 rows, 87.5% of weight]",
    ]
    assert str(explain(weighted, [0])).endswith("-> 2.0 (weighted)  [3 rows, 87.5% of weight]")


@pytest.mark.parametrize(
    ("y", "expected"),
    [([1, 1, 1, 0], "75.0% class 1"), (list("abbb"), "25.0% a"), (list("abcc"), "50.0% c")],
)
def test_which_class_is_shown(y, expected):
    assert export_text(DecisionTreeClassifier().fit([[0]] * 4, y)).endswith(f"{expected}]")


def test_only_none_is_0_percent_and_only_all_is_100():
    shares = np.array([0, 1e-12, 0.000034, 0.0096, 0.01, 0.2824, 0.99, 0.99966, 1 - 1e-12, 1])
    expected = [
        "0%",
        "<0.000001%",
        "0.0034%",
        "0.96%",
        "1.0%",
        "28.2%",
        "99.0%",
        "99.966%",
        ">99.999999%",
        "100%",
    ]
    assert list(map(percent_text, shares)) == percent_texts(shares) == expected


@pytest.mark.parametrize("digits", [3, 6, 15, 16, 17])
def test_numbers_in_bulk_are_spelled_as_one_by_one(digits):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=500) * 10.0 ** rng.integers(-8, 20, 500)
    numbers = np.append(numbers, [0, -0.0, 5e-324, np.inf, -np.inf, 99999.96, 0.1, 1e5])
    assert number_texts(numbers, digits) == [number_text(x, digits) for x in numbers.tolist()]


def test_questions_are_the_conditions_with_only_the_gaps_that_training_had():
    X = mixed_table(0).drop(columns=["$word$", "code"]).assign(full=np.arange(300))
    model = fit_on_noise("classes", X)
    model = recounted(model, X, model.predict(X))
    outline = Outline(unwrap(model))
    questions = outline.questions()
    for visit in walk(model.tree_, model.schema_):
        for child, asked in visit.branches:
            expected = asked.text(outline.spelling(asked.feature))
            if not model.tree_.saw_missing[visit.node]:
                expected = expected.removesuffix(" or missing")
            assert questions[child] == expected
    assert any(question.endswith("or missing") for question in questions)


@pytest.mark.parametrize("top", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_a_split_names_its_shorter_side_and_still_routes_the_training_rows(seed, top):
    rng = np.random.default_rng(seed)
    levels = rng.choice(list("abcdefghijkl"), 300, p=rng.dirichlet(np.ones(12)))
    model = DecisionTreeRegressor().fit(pd.DataFrame({"c": levels}), rng.normal(size=300))
    reaches = model.decision_path(pd.DataFrame({"c": levels})).toarray().T > 0
    outline = Outline(unwrap(model), top=top)
    questions = outline.questions()
    for parent, right in zip(outline.splits, outline.rights, strict=True):
        arriving = set(levels[reaches[outline.nodes[parent]]])
        for child in parent + 1, right:
            sign, listed = re.fullmatch(r"c (in|not in|=|!=) (.*)", questions[child]).groups()
            named = set(ast.literal_eval(listed))
            passing = named if sign in ("in", "=") else arriving - named
            assert passing == set(levels[reaches[outline.nodes[child]]])
            assert len(named) == min(len(passing), len(arriving - passing))


def test_a_category_that_only_its_gaps_tell_apart():
    X = pd.DataFrame({"c": ["a", "b", None, None, None]})
    text = export_text(DecisionTreeRegressor().fit(X, [0, 0, 1, 1, 1]))
    assert sorted(re.findall("- (.*) ->", text)) == ["c is missing", "c is present"]


def test_scikit_learns_arguments():
    model = DecisionTreeClassifier().fit([[0.123], [1], [2]], [0, 1, 1])
    names = {"feature_names": pd.Index(["age"]), "class_names": np.array(["no", "yes"])}
    text = export_text(decision_tree=model, spacing=5, decimals=1, show_weights=True, **names)
    assert text.splitlines()[1] == "|--- age <= 0.6 -> no  [1 row, 0% yes, weights [1.0, 0.0]]"
    assert export_text(model, class_names=True) == export_text(model)


def test_text_can_start_from_any_node():
    model = chain(9)
    model = model._with_tree(replace(model.tree_, saw_missing=model.tree_.missing_go_to_left))
    assert export_text(model, 1, node=2, node_ids=True).splitlines() == [
        "(x0 <= 7.5 or missing)  [node 2, 8 rows, mean -7]",
        "|- x0 <= 6.5 or missing -> -6  [node 3, 7 rows, 7 leaves not shown]",
        "`- x0 > 6.5 -> 7  [node 16, 1 row]",
        "Cut at depth 1 below node 2: the whole tree has depth 9 and 10 leaves.",
    ]
    assert export_text(chain(9), node=18) == "x0 > 8.5 -> 9  [1 row]"


def test_a_pipeline_lends_its_names_and_prepares_rows():
    X, y = credit_table()
    steps = make_column_transformer((OneHotEncoder(), ["Records"]), (StandardScaler(), ["income"]))
    pipeline = make_pipeline(steps, "passthrough", DecisionTreeClassifier())
    model = GridSearchCV(pipeline, {"decisiontreeclassifier__max_depth": [2]}, cv=2).fit(X, y)
    text = export_text(model)
    assert "onehotencoder__Records_no <= 0.5" in text
    assert text.endswith("earlier steps of the pipeline hand them to the tree.")
    why = explain(model, X[:1])
    assert why.values["onehotencoder__Records_no"] == (X["Records"][0] == "no")
    table = leaf_table(model, X)
    assert np.array_equal(table["held_out_rows"], table["rows"])
    with pytest.raises(ValueError, match="table of one row"):
        explain(model, X.iloc[0])
    with pytest.raises(TypeError, match="pipeline"):  # SQL would leave the earlier steps out
        export_sql(model)


def test_a_step_that_cannot_name_its_columns_leaves_them_numbered():
    model = make_pipeline(FunctionTransformer(np.asarray), DecisionTreeRegressor())
    assert "x0 <= 0.5" in export_text(model.fit(pd.DataFrame({"a": [0, 1]}), [0, 1]))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"feature_names": ["a", "b"]}, ValueError, "2 names, but the tree has 1 columns"),
        ({"feature_names": "a"}, TypeError, "list of names"),
        ({"class_names": ["a"]}, ValueError, "1 names, but the tree has 2 classes"),
        ({"node": 3}, ValueError, "from 0 to 2"),
        ({"node": -1}, ValueError, "from 0 to 2"),
        ({"decimals": 0.5}, ValueError, "decimals"),
        ({"decision_tree": 1}, TypeError, "one fitted model"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        export_text(DecisionTreeClassifier().fit([[0], [1]], [0, 1]), **options)
