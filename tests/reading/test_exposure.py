"""A weighted tree says how much of the weight each node holds."""

import numpy as np
import pandas as pd
import pytest

from cartcore import DecisionTreeRegressor, export_graphviz, export_text, leaf_table, rules
from cartcore.estimators.unwrapping import unwrap
from cartcore.reading.outline import Outline
from cartcore.reading.picture_layout import Layout

X = pd.DataFrame({"young": [True, True, True, False]})
YEARS, RATES = np.array([10, 20, 10, 60]), np.array([0.3, 0.3, 0.3, 0.1])
MODEL = DecisionTreeRegressor().fit(X, RATES, YEARS)


def test_the_table_gives_the_weight_in_training_and_held_out():
    table = leaf_table(MODEL, X, RATES, [1, 1, 1, 7])
    assert table["share"].tolist() == [0.25, 0.75]
    assert (table["weight"].tolist(), table["weight_share"].tolist()) == ([60, 40], [0.6, 0.4])
    assert table["held_out_weight"].tolist() == [7, 3]
    assert table["held_out_weight_share"] == pytest.approx([0.7, 0.3])


@pytest.mark.parametrize("read", [export_text, export_graphviz, rules])
def test_the_words_give_the_share_of_the_weight(read):
    assert "1 row, 60.0% of weight" in str(read(MODEL))


def test_an_edge_is_as_wide_as_its_weight():
    layout = Layout(Outline(unwrap(MODEL)))
    assert layout.thickness[1] > layout.thickness[2]
    assert layout.summaries[1] == ["1 row, 60.0% of weight"]


def test_without_weights_nothing_is_said_of_them():
    model = DecisionTreeRegressor().fit(X, RATES)
    assert "weight" not in export_text(model) + str(list(leaf_table(model, X, RATES)))
