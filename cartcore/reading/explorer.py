"""A tree as one web page. Python finds all the words; explorer.js only shows them."""

import html
import json
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from cartcore.estimators.base import BaseTree, notebook_views
from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.unwrapping import unwrap
from cartcore.reading.outline import Outline
from cartcore.reading.shares import (
    class_texts,
    qualifier_of,
    shown_value,
)
from cartcore.reading.summaries import gauge
from cartcore.reading.text import outline_text
from cartcore.tree.conditions import Condition, branches, conditions_to, feature_name, narrowed
from cartcore.tree.notation import count_text, one_line, percent_texts

LEVELS_IN_A_LINE = 6
MOST_MERGED_LEVELS = 50  # longer lists are not repeated down a path, or the page would be quadratic
NOTEBOOK_TEXT_DEPTH = 5
NOTEBOOK_NODES = 2000  # a notebook's file holds a copy of the page for every cell that shows it


def export_html(
    model: Any,
    max_depth: int | None = None,
    *,
    node: int = 0,
    feature_names: Any = None,
    class_names: Any = None,
    title: str = "Decision tree",
) -> str:
    """The text of a page that needs no network, on which to fold, search and read the tree.

    Other parameters are as in `export_text`.

    Args:
        title: The page's title.
    """
    fitted = unwrap(model, pipelines=True).renamed(feature_names, class_names)
    return explorer_page(Outline(fitted, max_depth, node), title)


def explorer_page(outline: Outline, title: str) -> str:
    folder = files(__package__)
    # With no `<` in it, no name can end the script element that holds the data.
    data = json.dumps(_page_data(outline), separators=(",", ":")).replace("<", r"\u003c")
    return Template(folder.joinpath("explorer.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        data=data,
        script=folder.joinpath("explorer.js").read_text("utf-8"),
    )


@notebook_views.register
def notebook_bundle(estimator: BaseTree) -> dict[str, str]:
    """What a fitted tree's `_repr_mimebundle_` returns. The text serves where scripts are off."""
    fitted = unwrap(estimator)
    text = f"{estimator!r}\n{outline_text(Outline(fitted, NOTEBOOK_TEXT_DEPTH))}"
    nodes_down_to = np.bincount(fitted.tree.depths()).cumsum()
    outline = Outline(fitted, int(np.count_nonzero(nodes_down_to <= NOTEBOOK_NODES)) - 1)
    height = min(max(200 + 26 * len(outline.nodes), 320), 560)
    page = html.escape(explorer_page(outline, repr(estimator)))
    shown = (
        f'<iframe sandbox="allow-scripts" title="Decision tree" srcdoc="{page}" '
        f'style="width: 100%; height: {height}px; border: 0"></iframe>'
        f"<details><summary>As text</summary><pre>{html.escape(text)}</pre></details>"
    )
    return {"text/plain": text, "text/html": shown}


def _page_data(outline: Outline) -> dict[str, Any]:
    """Lists have an item per node, by its place in the outline."""
    fitted, tree, nodes = outline.fitted, outline.tree, outline.nodes
    parents = np.full(len(nodes), -1)
    parents[outline.splits + 1] = parents[outline.rights] = outline.splits
    clauses = _clauses(outline)
    asked = {clause["column"] for own in clauses for clause in own}
    bars = gauge(fitted, nodes)
    return {
        "size": f"{count_text(tree.n_leaves, 'leaf')}, depth {tree.max_depth:,}",
        "notes": outline.notes(),
        "columns": {
            feature: {
                "name": one_line(feature_name(fitted.shown_schema, feature)),
                "levels": [
                    one_line(level) for level in fitted.shown_schema.columns[feature].levels
                ],
            }
            for feature in sorted(asked)
        },
        "nodes": nodes.tolist(),
        "parents": parents.tolist(),
        "questions": outline.questions(lambda asked, spell: asked.text(spell, LEVELS_IN_A_LINE)),
        "predictions": outline.predictions(),
        "summaries": outline.summaries(),
        "clauses": clauses,
        "gauge": bars and {"caption": bars.caption, "spans": bars.spans.round(3).tolist()},
        "classes": _class_shares(fitted, nodes),
    }


def _clauses(outline: Outline) -> list[list[dict[str, Any]]]:
    """What each node adds to its parent's rule, exact and complete."""
    tree, schema, nodes = outline.tree, outline.fitted.shown_schema, outline.nodes.tolist()
    premise = conditions_to(tree, schema, outline.top)
    clauses = {outline.top: [_clause(asked, is_merged=True) for asked in premise]}
    waiting = {outline.top: {asked.feature: asked for asked in premise}}
    for node, is_end in zip(nodes, outline.is_end.tolist(), strict=True):
        asked = waiting.pop(node)
        for child, own in [] if is_end else branches(tree, schema, node):
            waiting[child] = narrowed(asked, own)
            merged = waiting[child][own.feature]
            is_merged = len(merged.codes) <= max(MOST_MERGED_LEVELS, len(own.codes))
            clauses[child] = [_clause(merged if is_merged else own, is_merged)]
    return [clauses[node] for node in nodes]


def _clause(condition: Condition, is_merged: bool) -> dict[str, Any]:
    """A merged clause takes the place of the earlier ones on its column."""
    clause = {"column": condition.feature, "text": str(condition), "merged": is_merged}
    if condition.column.kind == "category":
        clause |= {"codes": sorted(condition.codes), "negated": condition.negated}
    return clause


def _class_shares(fitted: FittedModel, nodes: np.ndarray) -> list[dict[str, Any]]:
    """Per output, the names; and per node, the code and the share of each class that it has."""
    outputs = []
    for output in range(len(fitted.classes)):
        shares = shown_value(fitted)[nodes, output]
        places, codes = shares.nonzero()
        outputs.append(
            {
                "heading": f"Classes{f' of output {output}' * (len(fitted.classes) > 1)}"
                + qualifier_of(fitted),
                "names": class_texts(fitted, output),
                "starts": places.searchsorted(np.arange(len(nodes) + 1)).tolist(),
                "codes": codes.tolist(),
                "shares": percent_texts(shares[places, codes]),
            }
        )
    return outputs
