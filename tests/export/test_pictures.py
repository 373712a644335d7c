import subprocess
import sys
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.patches import FancyBboxPatch, PathPatch, Rectangle
from specimens import KINDS, chain, fit_on_noise, mixed_table

from cartcore import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    PrunedTreeCV,
    plot_fit,
    plot_pruning,
    plot_tree,
)
from cartcore.export.tree_picture import HIGHLIGHT


@pytest.fixture(autouse=True)
def _off_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def patches(ax, kind):
    return [patch for patch in ax.patches if type(patch) is kind]


def words(holder):
    return [text.get_text() for text in holder.texts]


def assert_nothing_overlaps(ax):
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    cards = [card.get_window_extent() for card in patches(ax, FancyBboxPatch)]
    for group in boxes, cards:
        assert not any(a.overlaps(b) for a, b in combinations(group, 2))
        assert all(ax.bbox.contains(*corner) for box in group for corner in (box.min, box.max))
    for edge in patches(ax, PathPatch):
        path = ax.transData.transform_path(edge.get_path())
        assert not any(path.intersects_bbox(box, filled=False) for box in boxes)
    for card in cards:
        assert all(card.contains(*box.min) == card.contains(*box.max) for box in boxes)


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_overlaps_in_any_kind_of_tree(kind):
    X = mixed_table(0)
    assert_nothing_overlaps(plot_tree(fit_on_noise(kind, X), 4, highlight=X.iloc[0]))


@pytest.mark.parametrize("own_axes", [False, True])
def test_nothing_overlaps_at_32_leaves(own_axes):
    X = pd.DataFrame({"a rather long column name": np.arange(32) / 7})
    model = DecisionTreeRegressor().fit(X, np.arange(32))
    ax = plot_tree(model, ax=plt.subplots(figsize=(12, 10))[1] if own_axes else None)
    assert len(patches(ax, FancyBboxPatch)) == 32
    assert len(plt.get_fignums()) == 1
    assert_nothing_overlaps(ax)


def test_edges_carry_conditions_and_are_as_wide_as_their_rows():
    ax = plot_tree(DecisionTreeClassifier().fit([[0], [1], [1], [1]], ["a", "b", "b", "a"]))
    assert {"x0 <= 0.5", "x0 > 0.5", "or missing", "a (100%)", "b (67%)"} <= set(words(ax))
    light, heavy = (edge.get_linewidth() for edge in patches(ax, PathPatch))
    assert heavy > 2 * light
    track, first, second = (bar.get_width() for bar in patches(ax, Rectangle)[3:6])
    assert (first / track, second / track) == pytest.approx((1 / 3, 2 / 3))


@pytest.mark.parametrize(("row", "n_edges"), [(None, 0), ([30], 1), ([28], 3), ([0], 5)])
def test_a_path_is_highlighted_as_far_as_the_tree_is_shown(row, n_edges):
    ax = plot_tree(chain(30), highlight=row)
    for kind, count in (PathPatch, n_edges), (FancyBboxPatch, row is not None):
        assert (
            sum(to_hex(p.get_edgecolor()).upper() == HIGHLIGHT for p in patches(ax, kind)) == count
        )
    assert "Cut at depth 5: the whole tree has depth 30 and 31 leaves." in words(ax)


def test_long_lists_of_levels_are_counted():
    X = pd.DataFrame({"c": list("abcdefghijklm")})
    ax = plot_tree(DecisionTreeClassifier().fit(X, X["c"] < "g"))
    assert "c in {'a', 'b', 'c', 'd' and 2 more}" in words(ax)


def test_a_tree_too_large_to_draw_is_refused():
    with pytest.raises(ValueError, match="Lower max_depth"):
        plot_tree(chain(5000), max_depth=None)
    assert plt.get_fignums() == []


@pytest.mark.parametrize("n_rows", [12, 400])
@pytest.mark.parametrize(("rule", "bar"), [("paired", "paired_se"), ("1se", "cv_se")])
def test_the_pruning_chart_marks_the_chosen_tree(n_rows, rule, bar):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 1))
    model = PrunedTreeCV(DecisionTreeRegressor(), 3, rule).fit(x, x[:, 0] + rng.normal(size=n_rows))
    ax, table = plot_pruning(model), model.cv_table_
    ax.figure.draw_without_rendering()
    chosen = table["alpha"] == model.alpha_
    [size], [risk], [error] = (table[name][chosen] for name in ("n_leaves", "cv_risk", bar))
    assert ax.lines[-1].get_xydata().tolist() == [[size, risk]]
    bars = [bar.tolist() for bar in ax.collections[0].get_segments()]
    assert [[size, risk - error], [size, risk + error]] in bars
    with pytest.raises(TypeError, match="needs a PrunedTreeCV"):
        plot_pruning(model.best_estimator_)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_the_pruning_chart_has_one_unit(criterion):
    x = np.arange(40)[:, None]
    ax = plot_pruning(PrunedTreeCV(DecisionTreeClassifier(criterion=criterion), 2).fit(x, x > 9))
    assert ax.get_ylabel() == "Brier score"
    assert ("training" in words(ax.get_legend())) == (criterion == "gini")


def test_curves_step_exactly_at_the_thresholds():
    x, y = np.array([0.0, 1.0, 3.0]), [0.0, 5.0, 6.0]
    tree = DecisionTreeRegressor().fit(x[:, None], y)
    ax = plot_fit({"_tree $^$": tree, "line": lambda x: 2 * x}, x, y)
    ax.figure.draw_without_rendering()
    points, steps, line = (line.get_xydata() for line in ax.lines)
    assert points.tolist() == [[0, 0], [1, 5], [3, 6]]
    jumps = np.flatnonzero(np.diff(steps[:, 1]))
    assert steps[jumps, 0].tolist() == [0.5, 2]
    assert steps[jumps + 1, 0] == pytest.approx([0.5, 2], rel=1e-15)
    assert np.array_equal(line[:, 1], 2 * line[:, 0])
    assert words(ax.get_legend()) == ["_tree $^$", "line"]


@pytest.mark.parametrize("name", mixed_table(0, 1).columns)
@pytest.mark.parametrize("model", [DecisionTreeClassifier(), DecisionTreeRegressor()])
def test_any_kind_of_feature_can_be_plotted(name, model):
    X = mixed_table(0, 30)[[name]]
    y = np.arange(30) % 2
    y = np.where(y, "$^$", "b") if isinstance(model, DecisionTreeClassifier) else y
    ax = plot_fit(model.fit(X, y), X[name], y)
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel().startswith(name)
    assert set(ax.lines[1].get_ydata()) >= set(model.predict(X.dropna()))


def test_plot_fit_refuses_other_shapes():
    with pytest.raises(ValueError, match="one feature"):
        plot_fit(chain(2, n_features=2), [0, 1], [0, 1])
    with pytest.raises(ValueError, match="one y per x"):
        plot_fit(chain(2), [0, 1], [0])


def test_matplotlib_is_needed_only_to_draw():
    script = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "from cartcore import *\n"
        "plot_tree(DecisionTreeRegressor().fit([[0]], [0]))"
    )
    result = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert 'pip install ".[plot]"' in result.stderr.splitlines()[-1]
