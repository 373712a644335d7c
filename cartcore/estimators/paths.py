"""The nodes between the root and each row's leaf, as a sparse matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cartcore.tree import Tree


def path_matrix(tree: Tree, leaves: np.ndarray, dtype: type = np.intp) -> Any:
    try:
        from scipy.sparse import csr_matrix
    except ImportError as error:
        raise ImportError("decision_path returns a SciPy matrix: pip install scipy") from error

    nodes, bounds = tree.paths(leaves)
    if len(nodes) < 2**31:  # or SciPy would widen the nodes to match, and then narrow both
        bounds = bounds.astype(np.int32)
    ones: np.ndarray = np.ones(len(nodes), dtype)
    return csr_matrix((ones, nodes, bounds), (len(leaves), tree.node_count))


def forest_path_matrix(trees: Sequence[Tree], leaves: np.ndarray) -> tuple[Any, np.ndarray]:
    """The trees' matrices side by side, and the column at which each one starts and ends."""
    pairs = zip(trees, leaves.T, strict=True)
    matrices = [path_matrix(tree, np.ascontiguousarray(own), bool) for tree, own in pairs]
    from scipy.sparse import hstack

    joined = hstack(matrices, "csr")  # which copies the ones twice, so they are widened afterwards
    del matrices
    joined.data = joined.data.astype(np.intp)
    return joined, np.cumsum([0, *(tree.node_count for tree in trees)])
