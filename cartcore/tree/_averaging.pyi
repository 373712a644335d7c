from collections.abc import Sequence
from typing import Any

import numpy as np

from cartcore._data.rows import Features
from cartcore.tree._forks import Forks

class ForestPredictor:
    forks: Forks
    def __init__(self, trees: Sequence[Any]) -> None: ...
    def route(self, X: Features, leaves: np.ndarray, start: int, stop: int) -> None: ...
    def average(
        self, X: Features, in_bag: np.ndarray | None, means: np.ndarray, start: int, stop: int
    ) -> None: ...
