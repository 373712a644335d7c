"""`explain` on a forest."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cartcore import (
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    explain,
    shap_values,
)
from specimens import TUNED, mixed_table, tuned, tuned_table

SQUARE = pd.DataFrame({"size": [0, 0, 1, 1], "job": ["a", "b", "a", "b"], "idle": 0})


def test_the_words_for_numbers():
    forest = RandomForestRegressor(2, bootstrap=False).fit(SQUARE, [0, 2, 10, 12])
    assert str(explain(forest, {"size": 1, "job": "a", "idle": None})).splitlines() == [
        "the average row: 6",
        "size = 1 raises it by 5",
        "job = 'a' lowers it by 1",
        "this row: 10",
        "-> 10.0",
    ]


def test_the_words_for_classes():
    forest = RandomForestClassifier(2, bootstrap=False, max_features=None)
    forest.fit(SQUARE, ["bad", "good", "bad", "good"])
    assert str(explain(forest, SQUARE[:1])).splitlines() == [
        "the average row: 50.0% bad",
        "job = 'a' raises it by 50 points",
        "this row: 100% bad",
        "-> bad",
    ]


def test_each_output_has_the_shap_values_of_its_predicted_class():
    X, y = mixed_table(0, 80), np.random.default_rng(0).integers(0, [2, 3], (80, 2))
    forest = RandomForestClassifier(5, random_state=0).fit(X, y)
    reasons, (values, base) = explain(forest, X.iloc[3]), shap_values(forest, X[3:4])
    assert reasons.prediction == forest.predict(X)[3].tolist()
    for output, (account, code) in enumerate(
        zip(reasons.accounts, reasons.prediction, strict=True)
    ):
        assert account.base == base[output][code]
        assert [account.effects.get(name, 0) for name in X] == values[output][0, :, code].tolist()
        sizes = list(map(abs, account.effects.values()))
        assert sizes == sorted(sizes, reverse=True)
    assert str(reasons).count("the sum of 5 other columns") == 2


def test_a_pipeline_names_the_columns():
    X = SQUARE[["idle", "size"]]
    pipeline = make_pipeline(StandardScaler(), RandomForestRegressor(2, bootstrap=False))
    [account] = explain(pipeline.fit(X, [0, 0, 4, 4]), X[3:]).accounts
    assert account.effects == pytest.approx({"size": 2})


@pytest.mark.parametrize("kind", TUNED)
def test_a_tuned_forests_reasons_end_at_its_own_answer(kind):
    model, X = tuned(kind), tuned_table(1, 8)[0]
    for at, prediction in enumerate(model.predict(X).tolist()):
        reasons, expected = explain(model, X.iloc[at]), prediction
        if hasattr(model, "classes_"):
            expected = model.predict_proba(X)[at, model.classes_.tolist().index(prediction)]
        [(_, base, effects, calibration)] = reasons.accounts
        assert base + sum(effects.values()) + calibration == pytest.approx(expected)
        assert reasons.prediction == prediction
        assert ("calibration" in str(reasons)) == bool(calibration)


def test_a_quantile_forest_explains_its_mean():
    X, y = tuned_table(0)
    forest = QuantileForestRegressor(3, random_state=0).fit(X, y)
    [account] = explain(forest, X[:1]).accounts
    assert account.base + sum(account.effects.values()) == pytest.approx(forest.predict(X)[0])
