from numpy import ndarray

def find_links(
    right: ndarray,
    gain: ndarray,
    loss: ndarray,
    tolerance: float,
    heads: ndarray,
    strength: ndarray,
    slack: ndarray,
) -> int: ...
def number_steps(strength: ndarray, slack: ndarray, steps: ndarray) -> None: ...
def cap_by_ancestors(right: ndarray, values: ndarray) -> None: ...
