import numpy as np

LOSSES: dict[str, int]

def add_up(children_right: np.ndarray, amounts: np.ndarray) -> None: ...
def fill_splits(
    kind: int,
    children_right: np.ndarray,
    weight: np.ndarray,
    value: np.ndarray,
    loss: np.ndarray,
    gain: np.ndarray,
) -> None: ...
