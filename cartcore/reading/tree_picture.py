"""plot_tree: what to draw, and on which axes. picture_layout and picture_painter do the rest."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cartcore.estimators.unwrapping import unwrap
from cartcore.reading.arguments import either
from cartcore.reading.canvas import pyplot
from cartcore.reading.one_row import read_row
from cartcore.reading.outline import Outline
from cartcore.reading.summaries import Detail
from cartcore.tree.conditions import path_to

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ENDS = 600  # leaves and cut-off subtrees in one picture
LONGEST_SIDE = 200 * 72  # of a new figure, in points: the largest page that a PDF may have
SMALLEST_TYPE = 6.0  # on a new figure
_SMALLER = "Lower max_depth, start from another node, prune the tree, or use export_html."


def plot_tree(
    model: Any = None,
    max_depth: int | None = 5,
    highlight: Any = None,
    *,
    ax: "Axes | None" = None,
    node: int = 0,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = False,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = True,
    precision: int | None = None,
    fontsize: float | None = None,
    decision_tree: Any = None,
) -> "Axes":
    """Draw the tree with matplotlib, and return the Axes. docs/reading.md shows an example.

    Other parameters are as in `export_text`.

    Args:
        highlight: A row, as `explain` takes it, whose path is marked.
        ax: The Axes to draw on, where the type shrinks to fit. None takes the current figure if
            that is blank, and otherwise makes one of the size that the tree needs.
        filled: Whether boxes are coloured by their rate or value.
        rounded: Whether boxes have round corners.
        impurity: Whether to show each node's impurity.
        proportion: Whether to show a node's rows as a share of all.
        precision: What `export_text` calls `decimals`.
        fontsize: The size of the type in points. None chooses it.
        label: Accepted as in scikit-learn. It changes nothing.
    """
    fitted = unwrap(either(model, decision_tree), pipelines=True).renamed(
        feature_names, class_names
    )
    if fontsize is not None and not fontsize > 0:
        raise ValueError(f"fontsize must be None or a number above 0, not {fontsize!r}.")
    detail = Detail(precision, 4, node_ids, proportion, impurity)
    outline = Outline(fitted, max_depth, node, detail)
    if (ends := np.count_nonzero(outline.is_end)) > MOST_ENDS:
        raise ValueError(
            f"A picture holds {MOST_ENDS} leaves, and max_depth={max_depth} shows {ends:,}. "
            + _SMALLER
        )
    path = []
    if highlight is not None:
        path = path_to(fitted.tree, fitted.tree.apply(read_row(fitted, highlight).features).item())

    plt = pyplot()
    from cartcore.reading.picture_layout import FONT, Layout
    from cartcore.reading.picture_painter import Painter

    layout = Layout(outline)
    ax = ax or _blank_axes(plt)
    if ax is None:
        size, fontsize = np.array([layout.width, layout.height]), fontsize or FONT
        largest_type = FONT * LONGEST_SIDE / size.max()
        if largest_type < min(fontsize, SMALLEST_TYPE):
            raise ValueError(f"This picture would be too large to read. {_SMALLER}")
        inches = size * min(fontsize, largest_type) / FONT / 72
        ax = plt.figure(figsize=inches).add_axes((0, 0, 1, 1))
    Painter(ax, layout, set(path), fontsize or 1.5 * FONT).paint(filled, rounded)
    return ax


def _blank_axes(plt: Any) -> "Axes | None":
    """A script that opens a figure and then calls plot_tree means the tree to go there."""
    if not plt.get_fignums():
        return None
    ax = plt.gca()
    return None if ax.has_data() or ax.texts else ax
