"""The nodes between the root and each row's leaf, as a sparse matrix."""

from typing import Any

import numpy as np

from cartcore.inputs.arrays import factorize
from cartcore.tree import NO_CHILD, Tree


def path_matrix(tree: Tree, leaves: np.ndarray) -> Any:
    """Trace each distinct leaf once, all of them a step at a time, then copy out the rows."""
    try:
        from scipy.sparse import csr_matrix
    except ImportError as error:
        raise ImportError("decision_path returns a SciPy matrix: pip install scipy") from error

    splits = np.flatnonzero(tree.children_left != NO_CHILD)
    parent = np.zeros(tree.node_count, np.int32)
    parent[tree.children_left[splits]] = parent[tree.children_right[splits]] = splits

    nodes, path_of_row = factorize(leaves)
    bounds = np.append(0, np.cumsum(tree.depths()[nodes] + 1))
    visited = np.zeros(bounds[-1], np.int32)  # every path starts at node 0
    slots = bounds[1:] - 1
    while len(nodes):
        visited[slots] = nodes
        nodes = parent[nodes]
        below_root = nodes > 0
        nodes, slots = nodes[below_root], slots[below_root] - 1
    ones = np.ones(len(visited), np.intp)
    return csr_matrix((ones, visited, bounds), (len(bounds) - 1, tree.node_count))[path_of_row]
