"""Part of a tree in words: the outline that text, pictures, Graphviz and the explorer all show."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from cartcore.estimators.fitted import FittedModel
from cartcore.reading.arguments import check_count, check_node
from cartcore.reading.equation_text import equation_notes
from cartcore.reading.summaries import (
    Detail,
    basis_notes,
    prediction_texts,
    summary_texts,
)
from cartcore.tree.conditions import (
    ABOVE,
    AT_MOST,
    OR_MISSING,
    Branch,
    Condition,
    branches,
    conditions_to,
    conjunction,
    feature_name,
    had_gaps,
    narrowed,
)
from cartcore.tree.nodes import NO_CHILD
from cartcore.tree.notation import (
    Spelling,
    count_text,
    count_texts,
    digits_to_tell_apart,
    number_text,
    number_texts,
    one_line,
)


class Outline:
    """The nodes from `top` down to `max_depth` levels below it, in preorder.

    Arrays and lists have an item per node shown. A node's place is its position in them.
    """

    def __init__(
        self,
        fitted: FittedModel,
        max_depth: int | None = None,
        top: int = 0,
        detail: Detail | None = None,
    ) -> None:
        check_count("max_depth", max_depth)
        self.fitted, self.tree, self.top = fitted, fitted.tree, check_node(fitted.tree, top)
        self.max_depth, self.detail = max_depth, detail or Detail()
        tree = self.tree
        stop = tree.subtree_ends(np.array([top]))[0] if top else tree.node_count
        depths = tree.depths()[top:stop]
        depths -= depths[0]
        deepest = len(depths) if max_depth is None else min(max_depth, len(depths))
        shown = np.flatnonzero(depths <= deepest)
        self.nodes, self.depths = shown + self.top, depths[shown]
        # A node is followed by the next one shown, unless its subtree is cut off.
        self.hidden_leaves = (np.diff(self.nodes, append=stop) + 1) // 2
        is_split = tree.children_right[self.nodes] != NO_CHILD
        self.is_cut = is_split & (self.depths == deepest)
        self.is_end = self.is_cut | ~is_split
        self.splits = np.flatnonzero(~self.is_end)  # their places; a left child's is the next
        self.rights = self.nodes.searchsorted(tree.children_right[self.nodes[self.splits]])

    def questions(self, word: Callable[[Condition, Spelling], str] = Condition.text) -> list[str]:
        """What leads to each node. word(condition, spelling) puts one that has levels in words.

        They are brief: they speak only of the gaps and levels that training had.
        """
        tree, schema = self.tree, self.fitted.shown_schema
        splits = self.nodes[self.splits]
        features = tree.feature[splits].tolist()
        asked = set(features)
        names = {feature: one_line(feature_name(schema, feature)) for feature in asked}
        has_gaps, goes_left = had_gaps(tree, splits), tree.missing_go_to_left[splits] != 0
        questions = np.empty(len(self.nodes), object)
        questions[0] = self.premise or "all"

        # Most splits cut a plain number. For speed, these are written in bulk.
        cuts = list(zip(map(names.get, features), self._thresholds[0], strict=True))
        questions[self.splits + 1] = [f"{name}{AT_MOST}{cut}" for name, cut in cuts]
        questions[self.rights] = [f"{name}{ABOVE}{cut}" for name, cut in cuts]
        questions[np.where(goes_left, self.splits + 1, self.rights)[has_gaps]] += OR_MISSING

        others = [feature for feature in asked if schema.columns[feature].kind != "number"]
        is_other = tree.threshold[splits] == np.inf
        if others:
            is_other |= np.isin(features, others)
        for at, pair in self._brief_branches(np.flatnonzero(is_other)):
            texts = [word(condition, self.spelling(condition.feature)) for _, condition in pair]
            questions[self.splits[at] + 1], questions[self.rights[at]] = texts
        return questions.tolist()

    def predictions(self) -> list[str]:
        """What each end predicts; nothing for a node whose children are shown."""
        texts = np.full(len(self.nodes), "", object)
        texts[self.is_end] = prediction_texts(self.fitted, self.nodes[self.is_end], self.detail)
        return texts.tolist()

    def summaries(self) -> list[str]:
        """Each node's rows and its rate or mean, and how many leaves are cut off below it."""
        texts = summary_texts(self.fitted, self.nodes, self.is_end, self.detail)
        cut = np.flatnonzero(self.is_cut)
        counts = count_texts(self.hidden_leaves[cut], "leaf")
        for place, count in zip(cut.tolist(), counts, strict=True):
            texts[place] = f"{texts[place]}, {count} not shown"
        return texts

    def notes(self) -> list[str]:
        """The sentences that go under the tree."""
        notes = basis_notes(self.fitted)
        notes += equation_notes(self.tree, self.fitted.shown_schema, self.nodes[self.is_end])
        if self.is_cut.any():
            cut = f"Cut at depth {self.max_depth}" + f" below node {self.top}" * (self.top > 0)
            size = f"depth {self.tree.max_depth:,} and {count_text(self.tree.n_leaves, 'leaf')}"
            notes.append(f"{cut}: the whole tree has {size}.")
        return notes

    @property
    def premise(self) -> str:
        """The rule of the top node."""
        return conjunction(
            conditions_to(self.tree, self.fitted.shown_schema, self.top), self.spelling
        )

    def spelling(self, feature: int) -> Spelling:
        """How a feature's thresholds are written: so that no two of those shown print alike."""
        if (decimals := self.detail.decimals) is not None:
            return lambda number: f"{number:.{decimals}f}"
        digits = self._thresholds[1].get(feature)
        return number_text if digits is None else partial(number_text, digits=digits)

    @cached_property
    def _thresholds(self) -> tuple[list[str], dict[int, int]]:
        """Each split's threshold as a number, and the digits of the features that need more."""
        splits = self.nodes[self.splits]
        features, cuts = self.tree.feature[splits], self.tree.threshold[splits]
        texts = number_texts(cuts, decimals=self.detail.decimals)
        if self.detail.decimals is not None:
            return texts, {}
        order = np.lexsort((cuts, features))
        spelled = np.array(texts, object)
        lower, upper = order[:-1], order[1:]
        are_confused = (features[lower] == features[upper]) & (cuts[lower] < cuts[upper])
        are_confused &= spelled[lower] == spelled[upper]
        digits = {}
        for feature in set(features[lower[are_confused]].tolist()):
            own = features == feature
            digits[feature] = digits_to_tell_apart(cuts[own])
            spelled[own] = number_texts(cuts[own], digits[feature])
        return spelled.tolist() if digits else texts, digits

    def _brief_branches(self, chosen: np.ndarray) -> Iterator[tuple[int, list[Branch]]]:
        """The branches of the chosen items of `splits`, which must include each categorical one."""
        tree, schema = self.tree, self.fitted.shown_schema
        nodes = self.nodes[self.splits[chosen]]
        premise = {asked.feature: asked for asked in conditions_to(tree, schema, self.top)}
        above = [(tree.node_count, premise)]  # where a branch ends, and what its rows have passed
        ends = tree.subtree_ends(nodes).tolist()
        for at, node, end in zip(chosen.tolist(), nodes.tolist(), ends, strict=True):
            while node >= above[-1][0]:
                above.pop()
            asked = above[-1][1]
            left, right = pair = branches(tree, schema, node, brief=True)
            if left.condition.column.kind == "category":
                above.append((end, narrowed(asked, right.condition)))
                above.append((right.child, narrowed(asked, left.condition)))
            earlier = asked.get(left.condition.feature)
            yield at, [Branch(child, own.shorter_side(earlier)) for child, own in pair]
