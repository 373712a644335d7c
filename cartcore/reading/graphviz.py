"""A fitted model in Graphviz's DOT language."""

import os
import textwrap
from typing import Any

import numpy as np

from cartcore.atomic import replacing
from cartcore.estimators.unwrapping import unwrap
from cartcore.reading.arguments import either
from cartcore.reading.colouring import fills
from cartcore.reading.outline import Outline
from cartcore.reading.summaries import Detail

LINE_LENGTH, NOTE_LENGTH = 40, 100
MOST_LEVELS = 8  # named on one edge


def export_graphviz(
    model: Any = None,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    node: int = 0,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = False,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int | None = None,
    fontname: str = "helvetica",
    decision_tree: Any = None,
) -> str | None:
    """The tree in Graphviz's DOT language.

    Other parameters are as in `plot_tree`.

    Args:
        out_file: A path, or a file open for text, to write to. With None, the text is returned.
        rotate: Whether the tree runs from left to right, and not downwards.
        leaves_parallel: Whether all the leaves stand in one line.
        fontname: The name of the font.
        special_characters: Accepted as in scikit-learn. It changes nothing.
    """
    fitted = unwrap(either(model, decision_tree), pipelines=True).renamed(
        feature_names, class_names
    )
    outline = Outline(fitted, max_depth, node, Detail(precision, 4, node_ids, proportion, impurity))
    font = f"fontname={_quoted(fontname)}"
    notes = [f"Rows where {outline.premise}."] if outline.top else []
    statements = [
        f"graph [rankdir={'LR' if rotate else 'TB'}, ordering=out, {font}, "
        f"label={_label(notes + outline.notes(), NOTE_LENGTH)}]",
        f"node [shape=box, {font}]",
        f"edge [{font}]",
        *_boxes(outline, filled, rounded),
        *_edges(outline),
    ]
    if leaves_parallel:
        statements.append(f"{{rank=same; {'; '.join(map(str, outline.nodes[outline.is_end]))}}}")
    text = "digraph Tree {\n" + "".join(f"  {statement};\n" for statement in statements) + "}\n"
    if out_file is None:
        return text
    if isinstance(out_file, str | os.PathLike):
        with replacing(out_file) as file:
            file.write(text.encode())
    else:
        out_file.write(text)
    return None


def _boxes(outline: Outline, filled: bool, rounded: bool) -> list[str]:
    colours = fills(outline.fitted, outline.nodes, "#FFFFFF") if filled else []
    boxes = []
    for place, words in enumerate(zip(outline.predictions(), outline.summaries(), strict=True)):
        styles = {"filled": filled, "rounded": rounded, "dashed": outline.is_cut[place]}
        style = ",".join(name for name, applies in styles.items() if applies)
        fill = f', fillcolor="{colours[place]}"' if filled else ""
        boxes.append(f'{outline.nodes[place]} [label={_label(list(words))}, style="{style}"{fill}]')
    return boxes


def _edges(outline: Outline) -> list[str]:
    questions = outline.questions(lambda asked, spell: asked.text(spell, MOST_LEVELS))
    children = np.column_stack([outline.splits + 1, outline.rights]).ravel()
    return [
        f"{outline.nodes[parent]} -> {outline.nodes[child]} [label={_label([questions[child]])}]"
        for parent, child in zip(outline.splits.repeat(2), children, strict=True)
    ]


def _label(paragraphs: list[str], length: int = LINE_LENGTH) -> str:
    return _quoted("\n".join(line for text in paragraphs for line in textwrap.wrap(text, length)))


def _quoted(text: str) -> str:
    """Graphviz reads both backslash escapes and HTML entities in a string."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})
    return f'"{text.translate(escapes)}"'
