from numpy import ndarray

def find_ranks(
    nodes: ndarray,
    bounds: ndarray,
    members: ndarray,
    weights: ndarray,
    levels: ndarray,
    ranks: ndarray,
) -> None: ...
