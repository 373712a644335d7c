"""A tree as indented text."""

from typing import Any

import numpy as np

from cartcore.estimators.unwrapping import unwrap
from cartcore.reading.arguments import check_count, either
from cartcore.reading.outline import Outline
from cartcore.reading.summaries import Detail


def export_text(
    model: Any = None,
    max_depth: int | None = 10,
    *,
    node: int = 0,
    feature_names: Any = None,
    class_names: Any = None,
    spacing: int = 3,
    decimals: int | None = None,
    show_weights: bool = False,
    node_ids: bool = False,
    decision_tree: Any = None,
) -> str:
    """The tree as text, with one indented line per node. docs/reading.md explains the notation.

    Other parameters are as in `rules`.

    Args:
        max_depth: How many levels to show below `node`. None shows all.
        node: The number of the node to start from. The root is 0.
        feature_names: Names to show, one per column, in place of the model's own.
        class_names: Names to show, one per class, in the order of `classes_`.
        spacing: The width of one indent.
        decimals: A fixed number of decimals for thresholds and values. None rounds each to suit its
            size.
        show_weights: Whether to show the weight of each class.
        node_ids: Whether to show each node's number.
        decision_tree: scikit-learn's name for `model`. Give one of the two.
    """
    check_count("spacing", spacing)
    fitted = unwrap(either(model, decision_tree), pipelines=True).renamed(
        feature_names, class_names
    )
    detail = Detail(decimals, node_ids=node_ids, show_weights=show_weights)
    return outline_text(Outline(fitted, max_depth, node, detail), spacing)


def outline_text(outline: Outline, spacing: int = 3) -> str:
    """One line per node, each level indented by `spacing`, and then the notes."""
    dashes = "-" * max(spacing - 2, 1) + " "
    # For a left child and for a right one: what marks its line, and the lines of its subtree.
    marks = (f"|{dashes}", "|" + " " * len(dashes)), (f"`{dashes}", " " + " " * len(dashes))
    is_right = np.zeros(len(outline.nodes), bool)
    is_right[outline.rights] = True
    margins = [""] * (int(outline.depths.max()) + 2)  # by depth, along the current path
    lines = []
    for depth, side, question, prediction, summary in zip(
        outline.depths.tolist(),
        is_right.tolist(),
        outline.questions(),
        outline.predictions(),
        outline.summaries(),
        strict=True,
    ):
        fork, rail = marks[side] if depth else ("", "")
        if prediction:
            lines.append(f"{margins[depth]}{fork}{question} -> {prediction}  [{summary}]")
        else:
            lines.append(f"{margins[depth]}{fork}{question}  [{summary}]")
            margins[depth + 1] = margins[depth] + rail
    return "\n".join(lines + outline.notes())
