from collections.abc import Sequence
from typing import Any

import numpy as np

class Forks:
    used: np.ndarray
    n_features: int
    depth: int
    mean_depth: float
    def __init__(self, trees: Sequence[Any]) -> None: ...
