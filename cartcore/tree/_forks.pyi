import numpy as np

NO_CHILD: int
UNDEFINED: int
MISSING_LEFT: int
LEVELS_LEFT: int
SAW_MISSING: int
GAINS_NOTHING: int

class Forks:
    flags: np.ndarray
    values: np.ndarray
    positions: np.ndarray
    node_count: int
    depth: int
    def __init__(
        self,
        feature: np.ndarray,
        number: np.ndarray,
        flags: np.ndarray,
        n_listed: np.ndarray,
        levels: np.ndarray,
        values: np.ndarray,
        positions: np.ndarray,
        counts: np.ndarray,
    ) -> None: ...
    def preorder(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
    def right_children(self) -> np.ndarray: ...
    def leaf_values(self, codes: np.ndarray, width: int) -> np.ndarray: ...
