from collections.abc import Sequence
from typing import Any

import numpy as np

from cartcore._data.rows import Features
from cartcore.tree._descent import Forks

class ForestPredictor:
    forks: Forks
    def __init__(self, trees: Sequence[Any]) -> None: ...
    def route(self, X: Features, leaves: np.ndarray, start: int, stop: int) -> None: ...
    def average(
        self, X: Features, in_bag: np.ndarray | None, means: np.ndarray, start: int, stop: int
    ) -> None: ...

class Predictor:
    forks: Forks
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
def node_depths(children_right: np.ndarray, depths: np.ndarray) -> None: ...
def trace_paths(
    children_right: np.ndarray, leaves: np.ndarray, bounds: np.ndarray, nodes: np.ndarray
) -> None: ...
