"""An outline as one web page. Python finds all the words; explorer.js only shows them."""

import html
import json
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from cartcore.tree.conditions import Condition, branches, conditions_to, feature_name, narrowed
from cartcore.tree.notation import count_text, one_line, percent_texts
from cartcore.tree.outline import Outline
from cartcore.tree.subject import Subject
from cartcore.tree.summaries import gauge
from cartcore.tree.text import outline_text

LEVELS_IN_A_LINE = 6
MOST_MERGED_LEVELS = 50  # longer lists are not repeated down a path, or the page would be quadratic
NOTEBOOK_TEXT_DEPTH = 5
NOTEBOOK_NODES = 2000  # a notebook's file holds a copy of the page for every cell that shows it


def explorer_page(outline: Outline, title: str) -> str:
    folder = files(__package__)
    # With no `<` in it, no name can end the script element that holds the data.
    data = json.dumps(_page_data(outline), separators=(",", ":")).replace("<", r"\u003c")
    return Template(folder.joinpath("explorer.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        data=data,
        script=folder.joinpath("explorer.js").read_text("utf-8"),
    )


def notebook_bundle(estimator: Any) -> dict[str, str]:
    """What a fitted tree's `_repr_mimebundle_` returns. The text serves where scripts are off."""
    subject = Subject.of(estimator)
    text = f"{estimator!r}\n{outline_text(Outline(subject, NOTEBOOK_TEXT_DEPTH))}"
    nodes_down_to = np.bincount(subject.tree.depths()).cumsum()
    outline = Outline(subject, int(np.count_nonzero(nodes_down_to <= NOTEBOOK_NODES)) - 1)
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
    subject, tree, nodes = outline.subject, outline.tree, outline.nodes
    parents = np.full(len(nodes), -1)
    parents[outline.splits + 1] = parents[outline.rights] = outline.splits
    clauses = _clauses(outline)
    asked = {clause["column"] for own in clauses for clause in own}
    bars = gauge(subject, nodes)
    return {
        "size": f"{count_text(tree.n_leaves, 'leaf')}, depth {tree.max_depth:,}",
        "notes": outline.notes(),
        "columns": {
            feature: {
                "name": one_line(feature_name(subject.schema, feature)),
                "levels": [one_line(level) for level in subject.schema.columns[feature].levels],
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
        "classes": _class_shares(subject, nodes),
    }


def _clauses(outline: Outline) -> list[list[dict[str, Any]]]:
    """What each node adds to its parent's rule, exact and complete."""
    tree, schema, nodes = outline.tree, outline.subject.schema, outline.nodes.tolist()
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


def _class_shares(subject: Subject, nodes: np.ndarray) -> list[dict[str, Any]]:
    """Per output, the names; and per node, the code and the share of each class that it has."""
    outputs = []
    for output, names in enumerate(subject.class_names):
        shares = subject.shown_value[nodes, output]
        places, codes = shares.nonzero()
        outputs.append(
            {
                "heading": f"Classes{f' of output {output}' * (len(subject.classes) > 1)}"
                + subject.qualifier,
                "names": names,
                "starts": places.searchsorted(np.arange(len(nodes) + 1)).tolist(),
                "codes": codes.tolist(),
                "shares": percent_texts(shares[places, codes]),
            }
        )
    return outputs
