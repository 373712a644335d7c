"""Dask collections in one task graph, so that row i of each is the same row.

A shuffle (set_index, sort_values, merge) leaves the rows of a partition in the order in which they
happened to arrive. Dask's optimizer gives X and y a shuffle each, even when they are computed in
one call. Here they share one, or are refused.
"""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from cartcore.inputs.frames import is_dask

# Dask's names for the first and the last tasks of each such shuffle.
_SHUFFLES = {
    "shuffle-transfer": "p2pshuffle",
    "hash-join-transfer": "hashjoinp2p",
    "zpartd": "diskshuffle",
}


class Paired(NamedTuple):
    graph: Any  # a HighLevelGraph, to be run as it is
    keys: dict[str, list[Any]]  # of each collection's partitions, in the order of their rows

    def mapped(self, name: str, function: Callable[[Any], Any]) -> "Paired":
        """With function(partition), under a new key, for each partition of one collection."""
        from dask.highlevelgraph import HighLevelGraph

        layer = f"{name}-{uuid4().hex}"
        calls: Any = {(layer, at): (function, key) for at, key in enumerate(self.keys[name])}
        layers, dependencies = self.graph.layers, self.graph.dependencies
        graph = HighLevelGraph({**layers, layer: calls}, {**dependencies, layer: set(layers)})
        return Paired(graph, self.keys | {name: list(calls)})


def pair(named: Mapping[str, Any]) -> Paired:
    """The graph of those values that are Dask collections. One of the names must be "X"."""
    from dask.core import flatten
    from dask.highlevelgraph import HighLevelGraph

    lazy = {name: value for name, value in named.items() if is_dask(value)}
    tasks = {name: _task_names(value) for name, value in lazy.items()}
    with_rows = [name for name, value in named.items() if not isinstance(value, Real | None)]
    _check_same_shuffles({name: tasks.get(name, set()) for name in with_rows})
    is_shuffled = any("shuffle" in task or "join" in task for task in set().union(*tasks.values()))

    graphs, keys = [], {}
    for name, collection in lazy.items():
        if not (is_shuffled or is_array(collection)):
            collection = collection.simplify()  # so that only the columns in use are read
        graph = collection.__dask_graph__()
        if not isinstance(graph, HighLevelGraph):
            graph = HighLevelGraph.from_collections(name, graph)
        graphs.append(graph)
        keys[name] = list(flatten(collection.__dask_keys__()))
    paired = Paired(HighLevelGraph.merge(*graphs), keys)
    share_tasks = len(set().union(*tasks.values())) < sum(map(len, tasks.values()))
    return _with_fresh_keys(paired) if share_tasks else paired


def _with_fresh_keys(paired: Paired) -> Paired:
    """Ask for the partitions under new names, so that none of them outlives its run.

    Dask releases a result some time after it is dropped. Under the collections' own keys, the next
    call could meet y from the last run and X from a new one, whose rows are in another order.
    """
    for name in paired.keys:
        paired = paired.mapped(name, _unchanged)
    return paired


def _unchanged(partition: Any) -> Any:
    return partition


def joined(values: Any, partitions: Any) -> Any:
    """Values that may be a Dask collection, in memory."""
    if not is_dask(values):
        return values
    if is_array(values):
        from dask.array.core import concatenate3

        return concatenate3(np.reshape(np.fromiter(partitions, object), values.numblocks).tolist())
    from dask.dataframe.dispatch import concat

    return concat(list(partitions))


def is_array(collection: Any) -> bool:
    return hasattr(type(collection), "chunks")  # a frame may have a column of that name


def _task_names(collection: Any) -> set[str]:
    return {str(key[0] if isinstance(key, tuple) else key) for key in collection.__dask_graph__()}


def _pending_shuffles(tasks: set[str]) -> set[str]:
    """Their last tasks. A persisted table keeps those names, but has no first tasks."""
    kinds = [last for first, last in _SHUFFLES.items() if any(first in task for task in tasks)]
    return {task for task in tasks if any(kind in task for kind in kinds)}


def _check_same_shuffles(tasks: dict[str, set[str]]) -> None:
    shuffles = {name: _pending_shuffles(tasks[name]) for name in tasks}
    for name in shuffles:
        if shuffles[name] != shuffles["X"]:
            raise ValueError(
                f"The rows of X and {name} cannot be paired: one of them passes through a Dask "
                "shuffle (set_index, sort_values, merge) that the other does not share, and a "
                "shuffle orders rows differently each time it runs. Call .persist() on the "
                f"shuffled table, and take X and {name} from the result."
            )
