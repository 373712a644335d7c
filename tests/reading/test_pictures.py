import io
import pickle
import subprocess
import sys
import warnings
from itertools import combinations
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex, to_rgb
from matplotlib.patches import FancyBboxPatch, PathPatch, Rectangle

from cartcore import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    PrunedTreeCV,
    plot_fit,
    plot_pruning,
    plot_tree,
)
from cartcore.reading import lettering
from cartcore.reading.picture_painter import HIGHLIGHT
from specimens import KINDS, chain, credit_table, fit_on_noise, mixed_table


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
    assert {"x0 <= 0.5", "x0 > 0.5", "4 rows, 50.0% b", "3 rows, 66.7% b"} <= set(words(ax))
    light, heavy = (edge.get_linewidth() for edge in patches(ax, PathPatch))
    assert heavy > 2 * light


def test_a_bar_shows_the_shares_of_a_few_classes():
    ax = plot_tree(DecisionTreeClassifier().fit([[0]] * 8, list("aaaaabbc")))
    track, *bars = (bar.get_width() for bar in patches(ax, Rectangle)[:4])
    assert np.array(bars) / track == pytest.approx([5 / 8, 2 / 8, 1 / 8])


def test_the_greatest_rate_of_a_rare_event_fills_its_bar():
    x = np.arange(2000) // 1000
    y = np.isin(np.arange(2000), [0, 1000, 1001, 1002, 1003])
    ax = plot_tree(DecisionTreeClassifier().fit(x[:, None], y))
    track, low, _, high = (bar.get_width() for bar in patches(ax, Rectangle))
    assert (low / track, high / track) == pytest.approx((0.25, 1))
    assert "A full bar is 0.40% True." in words(ax)


@pytest.mark.parametrize("name", ["a long name " * 12, "a_long_name_" * 12, "W" * 150])
def test_long_names_wrap_and_lose_nothing(name):
    X = pd.DataFrame({name: np.arange(9)})
    ax = plot_tree(DecisionTreeClassifier().fit(X, [f"{name}{at // 3}" for at in range(9)]))
    assert_nothing_overlaps(ax)
    assert ax.figure.get_figwidth() < 20
    assert {text.get_size() for text in ax.texts} == {10}
    assert f"{name}<=2.5".replace(" ", "") in "".join(words(ax)).replace(" ", "")


@pytest.mark.parametrize("style", ["default", "dark_background", {"figure.facecolor": "navy"}])
@pytest.mark.parametrize("filled", [False, True])
def test_words_stand_out_from_what_is_behind_them(style, filled):
    with plt.style.context(style):
        ax = plot_tree(DecisionTreeClassifier(max_depth=2).fit(*credit_table()), filled=filled)
    grounds = [ax.figure, *patches(ax, FancyBboxPatch)]
    for text in ax.texts:
        spot = ax.transData.transform(text.get_position())
        *_, ground = (each for each in grounds if each.get_window_extent().contains(*spot))
        assert abs(np.mean(to_rgb(text.get_color())) - np.mean(ground.get_facecolor()[:3])) > 0.45


def draw_named(picture, name):
    X, y = pd.DataFrame({name: ["a", name]}), ["a", name]
    model = DecisionTreeClassifier().fit(X, y)
    return (plot_tree(model) if picture == "tree" else plot_fit({name: model}, X, y)).figure


@pytest.mark.parametrize("picture", ["tree", "fit"])
def test_an_svg_holds_text_as_text(picture):
    pickle.loads(pickle.dumps(draw_named(picture, "<b> & $x$"))).savefig(
        svg := io.BytesIO(), format="svg"
    )
    texts = ElementTree.fromstring(svg.getvalue()).iterfind(".//{*}text")
    assert "<b> & $x$" in [text.text for text in texts]
    assert plt.rcParams["svg.fonttype"] == "path"


@pytest.mark.parametrize("picture", ["tree", "fit"])
def test_an_installed_font_draws_what_the_default_lacks(picture):
    if not any(lettering._drawable(path, {"红"}) for path in lettering.findSystemFonts()):
        pytest.skip("no Chinese font is installed")
    red, green = (draw_named(picture, name) for name in ("红色", "绿色"))
    for figure in red, green:
        figure.canvas.draw()
    assert red.canvas.buffer_rgba() != green.canvas.buffer_rgba()  # boxes would be alike


@pytest.mark.parametrize("picture", ["tree", "fit"])
def test_without_such_a_font_there_is_one_warning(picture, monkeypatch):
    monkeypatch.setattr(lettering, "findSystemFonts", list)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        draw_named(picture, "红色").savefig(io.BytesIO(), bbox_inches="tight")
    assert [warning.category for warning in caught] == [lettering.MissingFontWarning]


def test_a_scikit_learn_script_draws_on_the_figure_that_it_opened():
    model = DecisionTreeClassifier().fit([[0.123], [1], [2]], [0, 1, 1])
    figure = plt.figure(figsize=(20, 4))
    options = {"filled": True, "rounded": False, "proportion": True, "label": "all"}
    options |= {"impurity": True, "node_ids": True, "precision": 2, "fontsize": 9}
    ax = plot_tree(decision_tree=model, feature_names=["age"], class_names=["no", "yes"], **options)
    assert ax.figure is figure
    assert {"age <= 0.56", "yes", "node 2, 66.7% of rows, 100% yes, gini 0.00"} <= set(words(ax))
    assert {text.get_size() for text in ax.texts} == {9}
    assert len({card.get_facecolor() for card in patches(ax, FancyBboxPatch)}) == 2
    assert plot_tree(model).figure is not figure


def test_a_picture_can_start_from_any_node():
    ax = plot_tree(chain(30), 2, node=3)
    assert len(patches(ax, FancyBboxPatch)) == 3
    assert "Rows where (x0 <= 27.5 or missing)." in words(ax)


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
    ax = plot_tree(DecisionTreeClassifier(categorical_split="subset").fit(X, X["c"] < "g"))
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
    heights = ax.lines[1].get_ydata()
    if isinstance(model, DecisionTreeClassifier):
        heights = [ax.get_yticklabels()[height].get_text() for height in heights]
    assert set(heights) >= set(model.predict(X.dropna()))


@pytest.mark.parametrize("picture", ["tree", "fit"])
def test_a_figure_pickles_no_iterator(picture):
    assert b"itertools" not in pickle.dumps(draw_named(picture, "b"))  # Python 3.14 refuses them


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
