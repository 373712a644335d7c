"""An outline as indented text."""

import numpy as np

from cartcore.tree.outline import Outline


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
