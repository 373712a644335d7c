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
def training_errors(
    right: ndarray, value: ndarray, weight: ndarray, gain: ndarray, loss: ndarray
) -> None: ...
def group_rows(right: ndarray, leaves: ndarray, order: ndarray, spans: ndarray) -> None: ...
def sum_row_losses(
    spans: ndarray,
    value: ndarray,
    scale: float,
    y: ndarray,
    weight: ndarray,
    count_misses: bool,
    sums: ndarray,
) -> None: ...
def average_children(right: ndarray, value: ndarray) -> None: ...
def keep_better_subtrees(
    right: ndarray, loss: ndarray, tolerance: float, kept: ndarray
) -> None: ...
def keep_unmerged_leaves(
    right: ndarray, loss: ndarray, spans: ndarray, tolerance: float, kept: ndarray
) -> None: ...
def sum_over_leaves(right: ndarray, steps: ndarray, sums: ndarray, table: ndarray) -> None: ...
