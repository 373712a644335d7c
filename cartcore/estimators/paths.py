"""The nodes between the root and each row's leaf, as a sparse matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cartcore.tree import Tree
from cartcore.tree.forest import Forest


def path_matrix(tree: Tree, leaves: np.ndarray) -> Any:
    return _ones_at(*tree.paths(leaves), tree.node_count)


def forest_path_matrix(trees: Sequence[Tree], leaves: np.ndarray) -> tuple[Any, np.ndarray]:
    """The trees' matrices side by side, and the column at which each one starts and ends."""
    forest = Forest(trees)
    starts = np.cumsum([0, *(tree.forks.node_count for tree in forest.packed)])
    return _ones_at(*forest.paths(leaves), starts[-1]), starts


def _ones_at(nodes: np.ndarray, bounds: np.ndarray, n_nodes: int) -> Any:
    try:
        from scipy.sparse import csr_matrix
    except ImportError as error:
        raise ImportError("decision_path returns a SciPy matrix: pip install scipy") from error

    if len(nodes) < 2**31:  # or SciPy would widen the nodes to match, and then narrow both
        bounds = bounds.astype(np.int32)
    return csr_matrix((np.ones(len(nodes), np.intp), nodes, bounds), (len(bounds) - 1, n_nodes))
