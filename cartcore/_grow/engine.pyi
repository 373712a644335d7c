from typing import Any

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._core.pool import ThreadPool
from cartcore._data.rows import Data
from cartcore._data.weighting import Weighting

class Leaf:
    n_rows: int
    depth: int
    first_row: int

class Engine:
    root: Leaf | None
    planned_progress: int
    def __init__(
        self,
        data: Data,
        weighting: Weighting,
        criterion: Any,
        growth: GrowthParameters,
        pool: ThreadPool,
        max_sorted_rows: int,
        source: Any = None,
    ) -> None: ...
    def histogram_bytes(self, n_rows: int = 0) -> int: ...
    def grow(self) -> None: ...
    def split(self, leaf: Leaf, member: int) -> list[Leaf]: ...
    def set_aside(self, leaf: Leaf) -> tuple[float, float]: ...
    def arrays(self) -> dict[str, Any]: ...
    def profile(self) -> tuple[np.ndarray, np.ndarray]: ...
