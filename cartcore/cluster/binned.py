"""What a fit keeps of a partition beside X: its bins and targets, and its rows in each node.

A node is named by its path: the root is 1, and the children of k are 2k and 2k + 1. Every task is
pure, so Dask can repeat it after losing a worker.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cartcore._core.pool import ThreadPool, stop_if_unwanted
from cartcore._data.binning import bin_values
from cartcore._data.dataset import Dataset, reorder_rows
from cartcore._data.rows import Binning, Data
from cartcore._data.slices import slice_values

ROOT = 1
ABSENT = 0  # in place of a node, for the rows of weight zero

Placement: TypeAlias = dict[int, np.ndarray]  # a partition's rows in each node that has some


class Binned(NamedTuple):
    """A partition's rows, in the order that its placement numbers them."""

    binning: Binning
    y: np.ndarray | None = None  # None while that order is the partition's own
    weights: np.ndarray | None = None


def place_in_root(shard: list[Data]) -> list[Placement]:
    placements = []
    for data in shard:
        rows = np.arange(len(data.y), dtype=np.int32)
        nodes = {ROOT: rows}
        if data.weights is not None:
            nodes = {ROOT: rows[data.weights > 0], ABSENT: rows[data.weights == 0]}
        placements.append({node: rows for node, rows in nodes.items() if len(rows)})
    return placements


def bin_shard(shard: list[Data], mappers: np.ndarray) -> list[Binned]:
    pool = ThreadPool()
    return [Binned(bin_values(_opened(data).dataset, aligned(mappers), pool)) for data in shard]


def slice_shard(
    shard: list[Data], binned: list[Binned], ranges: np.ndarray, slice_bits: int
) -> list[Binned]:
    """Every partition cuts the bins' merged `ranges`, so that their slices are the same."""
    binned = [part._replace(binning=part.binning._replace(ranges=ranges)) for part in binned]
    return [
        part._replace(binning=slice_values(data.dataset, ThreadPool(), slice_bits))
        for part, data in zip(binned, with_bins(shard, binned), strict=True)
    ]


def merge_ranges(binned: list[Binned]) -> Binned:
    """The partitions' ranges together, without the rows."""
    each = [part.binning for part in binned]
    ranges = Binning.merged_ranges([binning.ranges for binning in each])
    merged = Binning(None, aligned(each[0].offsets), ranges)
    if each[0].slice_ranges is None:
        return Binned(merged)
    slice_ranges = Binning.merged_ranges([binning.slice_ranges for binning in each])
    return Binned(merged._replace(slice_ranges=slice_ranges))


def group_by_node(
    shard: list[Data], binned: list[Binned], placements: list[Placement], in_place: bool
) -> list[Binned]:
    """Put each node's rows together, so that a pass over them uses all of each cache line.

    Where no task is ever repeated, what the fit has made itself may be moved `in_place`.
    """
    pool, grouped = ThreadPool(), []
    for data, placement in zip(with_bins(shard, binned), placements, strict=True):
        order = np.concatenate([placement[node] for node in _left_to_right(placement)])
        move = partial(_reordered, order=order, pool=pool, in_place=in_place)
        binning = data.dataset.binning
        is_first = binning.origin is None  # the targets are still the caller's
        binning = binning._replace(
            bins=move(binning.bins),
            slices=move(binning.slices),
            origin=order if is_first else move(binning.origin),
        )
        move = partial(move, in_place=in_place and not is_first)
        grouped.append(Binned(binning, move(data.y), move(data.weights)))
    return grouped


def _reordered(array: Any, order: np.ndarray, pool: ThreadPool, in_place: bool) -> Any:
    if array is not None:
        array = array if in_place else array.copy()
        reorder_rows(array.reshape(-1, len(order)), order, pool)
    return array


def place_in_groups(_shard: list[Data], placements: list[Placement]) -> list[Placement]:
    """The placements that go with the result of `group_by_node`."""
    renumbered = []
    for placement in placements:
        nodes = _left_to_right(placement)
        ends = np.cumsum([len(placement[node]) for node in nodes])
        rows = np.split(np.arange(ends[-1], dtype=np.int32), ends[:-1])
        renumbered.append(dict(zip(nodes, rows, strict=True)))
    return renumbered


def _left_to_right(placement: Placement) -> list[int]:
    return sorted(placement, key=bin)


def with_bins(shard: list[Data], binned: list[Binned]) -> Iterator[Data]:
    """Each partition with its dataset, and with its targets in the order of that one's bins."""
    for data, part in zip(shard, binned, strict=True):
        data = _opened(data if part.y is None else data._replace(y=part.y, weights=part.weights))
        data.dataset.adopt(Binning(*map(aligned, part.binning)))
        yield data


def _opened(data: Data) -> Data:
    stop_if_unwanted()
    data = aligned_rows(data)
    return data._replace(dataset=Dataset(data.X, data.n_levels))


def aligned_rows(data: Data) -> Data:
    X = aligned(data.X) if isinstance(data.X, np.ndarray) else [*map(aligned, data.X)]
    return data._replace(X=X, y=aligned(data.y), weights=aligned(data.weights))


def aligned(array: Any) -> Any:
    """An array that Dask has moved or spilled may lie anywhere in a message."""
    return array if array is None or array.flags.aligned else array.copy()
