"""The class that a node predicts."""

import numpy as np

from cartcore._core.tuning import TIE_TOLERANCE


def choose_classes(shares: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
    """(nodes, outputs): the class of least expected cost, the first on a tie.

    `shares` is (nodes, outputs, classes) and `costs` is (true class, predicted class). Without
    costs, the cheapest class is the heaviest.
    """
    if costs is None:
        return shares.argmax(axis=2)
    expected = shares[:, 0] @ costs
    is_cheapest = expected <= expected.min(axis=1, keepdims=True) * (1 + TIE_TOLERANCE)
    return is_cheapest.argmax(axis=1, keepdims=True)
