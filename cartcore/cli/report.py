"""What `fit` prints of a single tree, above the errors."""

from typing import Any

import numpy as np

from cartcore.cli.datasets import Training
from cartcore.cli.messages import note
from cartcore.estimators.cross_validation import PrunedTreeCV
from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.unwrapping import unwrap
from cartcore.reading.outline import Outline
from cartcore.reading.text import outline_text
from cartcore.tree.notation import count_text, number_text

SCREENFUL = 40  # lines of a tree
MOST_LEVELS = 12  # in one line


class _BriefOutline(Outline):
    """A split of hundreds of levels would fill the screen by itself."""

    def questions(self, word: Any = None) -> list[str]:
        return super().questions(lambda condition, spell: condition.text(spell, MOST_LEVELS))


def describe_tree(model: Any, grown: Any, training: Training) -> str:
    """As many whole levels as fit on a screen, and the size. `grown` is before pruning."""
    fitted, tree = unwrap(model), model.tree_
    lines_to_depth = np.bincount(tree.depths()).cumsum()
    depth = int(np.count_nonzero(lines_to_depth <= SCREENFUL)) - 1
    if depth < tree.max_depth:
        note(f"for the whole tree, pass -o MODEL; then: show MODEL --max-depth {tree.max_depth}")
    size = f"{count_text(tree.n_leaves, 'leaf')}, depth {tree.max_depth}"
    if tree.shrinkage:
        size += f", shrinkage {number_text(tree.shrinkage, 3)}"
    if tree.n_leaves == 1:
        size += f"\nThere is one leaf because {_why_one_leaf(model, grown, training)}."
    elif training.task == "classification":
        _note_one_prediction(fitted)
    return f"{outline_text(_BriefOutline(fitted, depth))}\n\n{size}"


def _why_one_leaf(model: Any, grown: Any, training: Training) -> str:
    if len(training.sample.y.unique()) == 1:
        return f"every row has the same {training.target!r}"
    if grown.get_n_leaves() == 1:
        if grown.tree_.equations is not None:
            return "one equation fits the rows exactly, or the limits on growth allow no split"
        return "no column varies, or the limits on growth allow no split"
    if not isinstance(model, PrunedTreeCV):
        return "no split lowered the error on the rows of --prune"
    risks, sizes = model.cv_table_["cv_risk"], model.cv_table_["n_leaves"]
    if risks.min() < risks[-1] and model.rule != "min":
        best = count_text(int(sizes[risks == risks.min()].min()), "leaf")
        return f"the best tree, of {best}, is within a standard error of it; --rule min keeps that"
    if model.risk == "error":
        return "no split lowered the held-out mistakes; --risk impurity also counts better rates"
    return "no split predicted held-out rows better; --prune none shows the grown tree"


def _note_one_prediction(fitted: FittedModel) -> None:
    """On rare events, a tree that ranks rows well may still never predict the event."""
    leaves = np.flatnonzero(fitted.tree.feature < 0)
    predicted = set(fitted.answers.predictions(leaves).tolist())
    if len(predicted) == 1:
        note(
            f"every leaf predicts {predicted.pop()!r}, so read the rates; "
            "--cost or --class-weight balanced moves the decision"
        )
