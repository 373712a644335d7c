"""Which numbers a reader is shown for a node, and what their classes are called."""

import numpy as np

from cartcore.estimators.fitted import FittedModel
from cartcore.tree import Tree
from cartcore.tree.notation import one_line


def class_texts(fitted: FittedModel, output: int = 0) -> list[str]:
    return [one_line(name) for name in (fitted.class_names or fitted.classes)[output]]


def observed_shares(fitted: FittedModel) -> np.ndarray | None:
    """Like `tree.value`, with each training row counted once; None if that is not known."""
    if not fitted.adjustments:
        return fitted.tree.value
    if fitted.adjustments == ("shrunk",):
        return fitted.tree.unshrunk_value
    return fitted.tree.observed_value


def shown_value(fitted: FittedModel) -> np.ndarray:
    """The observed shares of the classes, where they are known; else the model's values."""
    observed = observed_shares(fitted) if fitted.classes else None
    return fitted.tree.value if observed is None else observed


def weight_shares(tree: Tree, nodes: np.ndarray) -> np.ndarray | None:
    """Each node's share of the training weight; None without weights, or if their sum overflows."""
    weights = tree.weighted_n_node_samples
    return weights[nodes] / weights[0] if tree.is_weighted and weights[0] < np.inf else None


def qualifier_of(fitted: FittedModel) -> str:
    """What must follow a number from `shown_value`, such as ` (weighted)`."""
    is_plain = observed_shares(fitted) is not None if fitted.classes else not fitted.adjustments
    return "" if is_plain else f" ({', '.join(fitted.adjustments)})"


def event_of(fitted: FittedModel, output: int = 0) -> int | None:
    """Of two classes, the one whose rate is shown: 1 or True, or else the rarer."""
    if not fitted.classes or len(fitted.classes[output]) != 2:
        return None
    if fitted.classes[output].tolist() == [0, 1]:
        return 1
    first, second = shown_value(fitted)[0, output, :2]
    return 0 if first < second and not np.isclose(first, second) else 1
