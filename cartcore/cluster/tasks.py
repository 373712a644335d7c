"""What runs beside the rows. Every task is pure, so Dask can repeat it after losing a worker.

A node is named by its path: the root is 1, and the children of k are 2k and 2k + 1.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._core.pool import ThreadPool, stop_if_unwanted
from cartcore._criteria import CRITERIA
from cartcore._data.binning import bin_values
from cartcore._data.dataset import Dataset
from cartcore._data.rows import Binning, Data, join_rows, take_rows
from cartcore._data.slices import slice_values
from cartcore._grow import builder
from cartcore.cluster._remote import Responder
from cartcore.tree import Tree

ROOT = 1

Question: TypeAlias = tuple[str, int, tuple[Any, ...]]  # Responder's method, node, arguments
Placement: TypeAlias = dict[int, np.ndarray]  # a partition's rows in each node that has some


def place_in_root(shard: list[Data]) -> list[Placement]:
    """Rows of weight zero are in no node."""
    placements = []
    for data in shard:
        rows = np.arange(len(data.y), dtype=np.int32)
        rows = rows if data.weights is None else rows[data.weights > 0]
        placements.append({ROOT: rows} if len(rows) else {})
    return placements


def bin_shard(shard: list[Data], mappers: np.ndarray) -> list[Binning]:
    pool = ThreadPool()
    return [bin_values(_with_dataset(data).dataset, _aligned(mappers), pool) for data in shard]


def merge_binnings(binnings: list[Binning]) -> Binning:
    """Their ranges together, without the rows."""
    ranges = Binning.merged_ranges([binning.ranges for binning in binnings])
    merged = Binning(None, _aligned(binnings[0].offsets), ranges)
    if binnings[0].slice_ranges is None:
        return merged
    return merged._replace(
        slice_ranges=Binning.merged_ranges([binning.slice_ranges for binning in binnings])
    )


def slice_shard(
    shard: list[Data], binnings: list[Binning], ranges: np.ndarray, slice_bits: int
) -> list[Binning]:
    """Every partition cuts the bins' merged `ranges`, so that their slices are the same."""
    parts = _binned(shard, [binning._replace(ranges=ranges) for binning in binnings])
    return [slice_values(data.dataset, ThreadPool(), slice_bits) for data in parts]


def divide(
    shard: list[Data],
    binnings: list[Binning],
    placements: list[Placement],
    criterion: str,
    splits: dict[int, Any],
) -> list[Placement]:
    """The placements after these nodes' splits."""
    placements = [dict(placement) for placement in placements]
    for part, placement in zip(_parts(shard, binnings, criterion), placements, strict=True):
        for node in splits.keys() & placement.keys():
            sides = part.partition(_aligned(placement.pop(node)), splits[node])
            placement.update({2 * node + at: rows for at, rows in enumerate(sides) if len(rows)})
    return placements


def answer(
    shard: list[Data],
    binnings: list[Binning],
    placements: list[Placement],
    criterion: str,
    questions: list[Question],
) -> list[Any]:
    """The shard's reply to each (kind, node, arguments); None where it has none of the node's rows.

    One partition is done with before the next is touched, so a file is read in one pass.
    """
    found: list[list[Any]] = [[] for _ in questions]
    parts = _parts(shard, binnings, criterion)
    for data, part, placement in zip(shard, parts, placements, strict=True):
        for (kind, node, arguments), replies in zip(questions, found, strict=True):
            if node not in placement:
                continue
            reply = getattr(part, kind)(_aligned(placement[node]), *arguments)
            if kind == "find_candidate_rows":
                replies.append([_narrowed(data, *piece) for piece in reply])
            else:  # sums are added up at once, to keep one set in memory
                replies[:] = [MERGE[kind]([*replies, reply])]
    return [merge(kind, replies) for (kind, _, _), replies in zip(questions, found, strict=True)]


def merge(kind: str, replies: list[Any]) -> Any:
    """One reply for the rows of several."""
    replies = [reply for reply in replies if reply is not None]
    return MERGE[kind](replies) if replies else None


def _parts(shard: list[Data], binnings: list[Binning], criterion: str) -> Iterator[Responder]:
    return (Responder(data, CRITERIA[criterion], ThreadPool()) for data in _binned(shard, binnings))


def _binned(shard: list[Data], binnings: list[Binning]) -> Iterator[Data]:
    for data, binning in zip(map(_with_dataset, shard), binnings, strict=True):
        data.dataset.adopt(Binning(*map(_aligned, binning)))
        yield data


def _with_dataset(data: Data) -> Data:
    stop_if_unwanted()
    X = _aligned(data.X) if isinstance(data.X, np.ndarray) else [*map(_aligned, data.X)]
    return data._replace(
        X=X, y=_aligned(data.y), weights=_aligned(data.weights), dataset=Dataset(X, data.n_levels)
    )


def _aligned(array: Any) -> Any:
    """An array that Dask has moved or spilled may lie anywhere in a message."""
    return array if array is None or array.flags.aligned else array.copy()


def _narrowed(data: Data, feature: int, rows: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """Candidate rows in the fewest bytes: values in their own type, targets, and weights if any."""
    dtype = (data.X if isinstance(data.X, np.ndarray) else data.X[feature]).dtype
    y = data.y[:, 0].take(rows)
    if data.n_classes:
        y = y.astype(np.min_scalar_type(data.n_classes[0]))
    return [values.astype(dtype), y, *([] if data.weights is None else [data.weights.take(rows)])]


def _merge_tallies(tallies: list[Any]) -> tuple[np.ndarray, float, float, float, float]:
    sums, lows, highs, lightest, heaviest = zip(*tallies, strict=True)
    return _add(list(sums)), min(lows), max(highs), min(lightest), max(heaviest)


def _add(sums: list[np.ndarray]) -> np.ndarray:
    return sum(sums[1:], sums[0])


def _merge_levels(levels: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    codes, sums = map(np.concatenate, zip(*levels, strict=True))
    distinct, index = np.unique(codes.view(np.uint32), return_inverse=True)  # missing, -1, is last
    totals = np.zeros((len(distinct), sums.shape[1]))
    np.add.at(totals, index, sums)
    return distinct.view(np.int32), totals


def _merge_candidate_rows(replies: list[Any]) -> list[list[np.ndarray]]:
    pieces = zip(*replies, strict=True)
    return [[*map(np.concatenate, zip(*piece, strict=True))] for piece in pieces]


MERGE: dict[str, Callable[[list[Any]], Any]] = {
    "tally": _merge_tallies,
    "sum_bins": _add,
    "sum_levels": _merge_levels,
    "find_candidate_rows": _merge_candidate_rows,
}


def extract(shard: list[Data], placements: list[Placement], nodes: list[int]) -> list[list[Data]]:
    """For each node, copies of its rows in the partitions that have some."""
    found: dict[int, list[Data]] = {node: [] for node in nodes}
    for data, placement in zip(shard, placements, strict=True):
        stop_if_unwanted()
        for node in found.keys() & placement.keys():
            found[node].append(take_rows(data, placement[node]))
    return list(found.values())


def finish(*extracts: list[list[Data]], growth: list[GrowthParameters]) -> list[Tree]:
    """Grow each node's subtree under its own limits, from every shard's `extract`."""
    nodes = zip(growth, *extracts, strict=True)
    return [builder.grow(join_rows([*chain(*parts)]), own) for own, *parts in nodes]
