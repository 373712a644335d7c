from collections.abc import Callable
from typing import Any

import numpy as np

class TreeShap:
    leaf_shares: Any
    def __init__(
        self,
        tree: Any,
        values: np.ndarray,
        quadrature: Callable[[int], tuple[np.ndarray, np.ndarray]],
    ) -> None: ...
    def add(self, goes_left: np.ndarray, totals: np.ndarray) -> None: ...
