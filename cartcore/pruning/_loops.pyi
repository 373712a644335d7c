from numpy import ndarray

from cartcore._criteria.criterion import Definition

class RangeSums:
    def __init__(self, size: int, width: int = ...) -> None: ...
    def add(self, nodes: ndarray, ranges: ndarray, sums: ndarray) -> None: ...
    def finish(self) -> ndarray: ...

class GroupMoments:
    def __init__(
        self, groups: ndarray, weights: ndarray, best_losses: ndarray, sums: RangeSums
    ) -> None: ...
    def visit(self, nodes: ndarray, spans: ndarray, ranges: ndarray, losses: ndarray) -> None: ...
    def finish(self) -> None: ...

def add_row_moments(
    nodes: ndarray,
    spans: ndarray,
    ranges: ndarray,
    weights: ndarray,
    losses: ndarray,
    best_losses: ndarray,
    sums: RangeSums,
) -> None: ...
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
def add_shrunk_leaves(
    right: ndarray,
    weight: ndarray,
    value: ndarray,
    max_depth: int,
    strengths: ndarray,
    least_ratio: float,
    rows: ndarray,
    leaves: ndarray,
    totals: ndarray,
) -> None: ...
def number_losses(
    nodes: ndarray,
    spans: ndarray,
    y: ndarray,
    value: ndarray,
    scale: float,
    loss: Definition,
    losses: ndarray,
) -> None: ...
def brier_losses(
    nodes: ndarray, spans: ndarray, y: ndarray, value: ndarray, losses: ndarray
) -> None: ...
def mistake_losses(
    nodes: ndarray,
    spans: ndarray,
    y: ndarray,
    predicted: ndarray,
    costs: ndarray | None,
    scale: float,
    losses: ndarray,
) -> None: ...
def sum_by_node(
    nodes: ndarray, spans: ndarray, weights: ndarray, losses: ndarray, sums: ndarray
) -> None: ...
def training_errors(
    right: ndarray,
    value: ndarray,
    weight: ndarray,
    predicted: ndarray,
    costs: ndarray | None,
    gain: ndarray,
    loss: ndarray,
) -> None: ...
def group_rows(right: ndarray, leaves: ndarray, order: ndarray, spans: ndarray) -> None: ...
def average_children(right: ndarray, value: ndarray) -> None: ...
def keep_better_subtrees(
    right: ndarray, loss: ndarray, tolerance: float, kept: ndarray
) -> None: ...
def keep_unmerged_leaves(
    right: ndarray, loss: ndarray, n_rows: ndarray, tolerance: float, kept: ndarray
) -> None: ...
def sum_steps(parents: ndarray, factors: ndarray, values: ndarray, sums: ndarray) -> None: ...
