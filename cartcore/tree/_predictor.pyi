from typing import Any

import numpy as np

from cartcore._data.rows import Features

class Predictor:
    def __init__(self, tree: Any) -> None: ...
    def route(
        self, X: Features, table: np.ndarray | None, results: np.ndarray, start: int, stop: int
    ) -> None: ...
    def turns(
        self, tree: Any, X: Features, splits: np.ndarray, start: int, stop: int
    ) -> np.ndarray: ...

def evaluate_rows(
    equations: Any, X: Features, nodes: np.ndarray, predictions: np.ndarray
) -> None: ...
