from typing import Any

import numpy as np

from cartcore._data.rows import Features
from cartcore.tree._forks import Forks

class Selection:
    used: np.ndarray

class Routes:
    selection: Selection
    steps_per_row: int
    def __init__(self, trees: tuple[Forks, ...], n_features: int) -> None: ...

class ForestPredictor(Routes):
    def __init__(self, trees: tuple[Forks, ...], n_features: int, width: int) -> None: ...
    def route(self, X: Features, leaves: np.ndarray, start: int, stop: int) -> None: ...
    def average(
        self, X: Features, in_bag: np.ndarray | None, means: np.ndarray, start: int, stop: int
    ) -> None: ...

class Predictor(Routes):
    def route(
        self, X: Features, table: np.ndarray | None, results: np.ndarray, start: int, stop: int
    ) -> None: ...
    def turns(self, X: Features, splits: np.ndarray, start: int, stop: int) -> np.ndarray: ...

def evaluate_rows(
    equations: Any, X: Features, nodes: np.ndarray, predictions: np.ndarray
) -> None: ...
def node_depths(children_right: np.ndarray, depths: np.ndarray) -> None: ...
def trace_forest(
    trees: list[Forks], leaves: np.ndarray, ends: np.ndarray, nodes: np.ndarray
) -> None: ...
def trace_paths(
    children_right: np.ndarray, leaves: np.ndarray, bounds: np.ndarray, nodes: np.ndarray
) -> None: ...
