"""Two charts: the risk along a pruning path, and what models make of a single feature."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from datetime import UTC
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from cartcore.estimators.base import BaseTree
from cartcore.estimators.protocol import Estimator
from cartcore.estimators.unwrapping import unwrap
from cartcore.inputs.arrays import as_matrix
from cartcore.inputs.features import as_one_column, learn_features
from cartcore.pruning.losses import BRIER, MISTAKES, held_out_loss
from cartcore.reading.canvas import PALETTE, VERBATIM, add_legend, chart_axes, chart_theme
from cartcore.tree.notation import count_text
from cartcore.tree.schema import Column

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ERROR_BARS = 60
CURVE_POINTS = 500
_LOSS_NAMES = {
    BRIER: "Brier score",
    MISTAKES: "cost of mistakes per row",
    "squared_error": "mean squared error",
    "absolute_error": "mean absolute error",
}
_TIME_TYPES = {"datetime": "datetime64[us]", "duration": "timedelta64[us]"}


def plot_pruning(cv_model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the cross-validated risk of each size of tree, and return the Axes.

    The chart shows the standard errors, and marks the chosen tree.

    Args:
        cv_model: A fitted `PrunedTreeCV`.
        ax: The matplotlib Axes to draw on, if you have your own.
    """
    cv_model = copy.copy(cv_model)  # another thread may refit the original
    fitted = unwrap(cv_model)
    if not hasattr(cv_model, "cv_table_"):
        raise TypeError(f"plot_pruning needs a PrunedTreeCV, not {type(cv_model).__name__}.")
    table, chosen_size = cv_model.cv_table_, fitted.tree.n_leaves
    sizes, risk, error = table["n_leaves"], table["cv_risk"], table["cv_se"]
    chosen, best = np.abs(sizes - chosen_size).argmin(), risk.argmin()
    is_paired = cv_model.rule == "paired" and "paired_se" in table
    error = table["paired_se"] if is_paired else error
    loss = held_out_loss(fitted.criterion, bool(fitted.classes), cv_model.risk)
    ax = chart_axes(ax)
    theme = chart_theme(ax)
    from matplotlib.ticker import LogLocator, MaxNLocator

    # A long path would be a solid block of bars: keep some, evenly spaced along the axis.
    slots = np.log(sizes) * MOST_ERROR_BARS // np.log(sizes.max() + 1)
    barred = np.union1d(np.unique(slots, return_index=True)[1], [chosen, best])
    ax.errorbar(sizes[barred], risk[barred], error[barred], fmt=".", color=PALETTE[0], lw=0.8)
    [held_out] = ax.plot(sizes, risk, color=PALETTE[0])
    entries = [(held_out, f"cross-validated, ± 1 {'paired ' * is_paired}standard error")]
    if (
        loss != BRIER or fitted.criterion == "gini"
    ):  # entropy is in other units than the Brier score
        [training] = ax.plot(sizes, table["train_risk"], color=PALETTE[1], linestyle="--")
        entries.append(
            (training, "training, before shrinkage" if fitted.tree.shrinkage else "training")
        )
    # The paired rule takes the smallest tree whose own bar reaches this line.
    limit = ax.axhline(risk[best] + error[best], color=theme.muted, linestyle=":", linewidth=1)
    [ring] = ax.plot(sizes[chosen], risk[chosen], "o", ms=12, mfc="none", mec=theme.ink, mew=1.5)
    if sizes.max() > 20:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if sizes.max() < 2000 else (1,)))
        ax.tick_params(axis="x", which="minor", labelbottom=False)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlabel="leaves", ylabel=_LOSS_NAMES.get(loss, f"half {loss} deviance"))
    entries += [
        (limit, "minimum" if is_paired else "minimum + 1 standard error"),
        (ring, f"chosen: {count_text(chosen_size, 'leaf')}"),
    ]
    add_legend(ax, entries)
    return ax


def plot_fit(models: Any, x: Any, y: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the points of one feature under the curve of each model, and return the Axes.

    Other parameters are as in `plot_pruning`.

    Args:
        models: One model, a list, or a dict from label to model. Trees must have been fitted on
            this feature alone. Anything else with a `predict` method works too, and so does a plain
            function of x.
        x: The feature's value at each point.
        y: The target at each point.
    """
    labels, models = _label(models)
    models = [
        unwrap(model).estimator if isinstance(model, Estimator) else model for model in models
    ]
    trees = [model for model in models if isinstance(model, BaseTree)]
    as_category = any(tree.schema_.n_levels for tree in trees)
    features, schema = learn_features(as_one_column(x), [0] if as_category else "from_dtype")
    if len(schema.columns) != 1 or any(tree.n_features_in_ != 1 for tree in trees):
        raise ValueError(
            "plot_fit draws one feature. Give it one, and models fitted on that alone."
        )
    column, numbers = schema.columns[0], as_matrix(features)[:, 0].astype(float)
    y, y_name = np.asarray(y), str(getattr(y, "name", None) or "y")
    if len(y) != len(numbers):
        raise ValueError(f"x has {len(numbers)} rows, but y has {len(y)}. Give one y per x.")
    grid = _grid(column, numbers, trees)
    curves = [_curve(model, column, _decode(column, grid)) for model in models]

    ax = chart_axes(ax)
    from cartcore.reading.lettering import font_families

    x_name = (column.name or "x") + " (seconds)" * (column.kind == "duration")
    classes, (y, *curves) = _number_text_labels([y, *curves])
    words = [x_name, y_name, *labels, *classes, *map(str, column.levels)]
    lettering: dict[str, Any] = {"family": font_families(words)}
    ax.plot(
        _position(column, numbers), y, "o", color=chart_theme(ax).muted, ms=4, mew=0, alpha=0.55
    )
    styles = zip(cycle(PALETTE[:6]), cycle(("-", "--", "-.", ":")))
    entries = []
    for label, curve, (colour, dashes) in zip(labels, curves, styles, strict=False):
        style = {"marker": "_", "ms": 22, "mew": 2, "ls": ""} if column.levels else {"ls": dashes}
        entries.append((ax.plot(_position(column, grid), curve, color=colour, **style)[0], label))
    if column.levels:
        ax.set_xticks(grid, map(str, column.levels), **VERBATIM, **lettering)
    if classes:
        ax.set_yticks(range(len(classes)), classes, **VERBATIM, **lettering)
    ax.set_xlabel(x_name, **VERBATIM, **lettering)
    ax.set_ylabel(y_name, **VERBATIM, **lettering)
    add_legend(ax, entries, **lettering)
    return ax


def _curve(model: Any, column: Column, inputs: np.ndarray) -> np.ndarray:
    if not hasattr(model, "predict"):
        return np.asarray(model(inputs))
    if column.kind == "datetime" and column.zoned:
        inputs = np.array([time.replace(tzinfo=UTC) for time in inputs.tolist()])
    with warnings.catch_warnings():  # one column cannot be taken for another
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return np.asarray(model.predict(inputs[:, None]))


def _number_text_labels(arrays: list[np.ndarray]) -> tuple[list[str], list[np.ndarray]]:
    """The labels among arrays of text, and the arrays with each label's position in its place.

    matplotlib could number them itself, but its counter cannot be pickled from Python 3.14 on.
    """
    positions: dict[str, int] = {}

    def numbered(values: np.ndarray) -> np.ndarray:
        if not isinstance(values.flat[0], str | bytes):
            return values
        texts = values.astype(str).ravel().tolist()
        return np.array([positions.setdefault(text, len(positions)) for text in texts])

    arrays = list(map(numbered, arrays))
    return list(positions), arrays


def _label(models: Any) -> tuple[list[str], list[Any]]:
    if isinstance(models, Mapping):
        return list(map(str, models)), list(models.values())
    models = list(models) if isinstance(models, Sequence) else [models]
    return [getattr(model, "__name__", repr(model)) for model in models], models


def _grid(column: Column, numbers: np.ndarray, trees: list[BaseTree]) -> np.ndarray:
    """Evenly spaced points, and both sides of every cut, so that steps are upright."""
    if column.levels:
        return np.arange(len(column.levels))
    finite = numbers[np.isfinite(numbers)]
    if not len(finite):
        raise ValueError("x has no finite value to draw.")
    points = [np.linspace(finite.min(), finite.max(), CURVE_POINTS)]
    for model in trees:
        cuts = model.tree_.threshold[model.tree_.feature >= 0]
        cuts = cuts[(finite.min() <= cuts) & (cuts < finite.max())]
        points += [cuts, cuts + 1 if column.kind in _TIME_TYPES else np.nextafter(cuts, np.inf)]
    return np.unique(np.concatenate(points))


def _decode(column: Column, numbers: np.ndarray) -> np.ndarray:
    """The values that a model reads as these numbers."""
    if column.levels:
        return np.array(column.levels, object)[numbers]
    return (
        np.floor(numbers).astype(_TIME_TYPES[column.kind])
        if column.kind in _TIME_TYPES
        else numbers
    )


def _position(column: Column, numbers: np.ndarray) -> np.ndarray:
    if column.kind == "duration":
        return numbers / 1e6
    return _decode(column, numbers) if column.kind == "datetime" else numbers
