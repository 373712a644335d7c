"""What runs beside the rows to answer the search. As in binned.py, every task is pure."""

from collections.abc import Callable
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._core.pool import ThreadPool, stop_if_unwanted
from cartcore._criteria import CRITERIA
from cartcore._data.rows import Data, join_rows, take_rows
from cartcore._grow import builder
from cartcore.cluster._remote import Responder
from cartcore.cluster.binned import Binned, Placement, aligned, with_bins
from cartcore.tree import Tree

Question: TypeAlias = tuple[str, int, tuple[Any, ...]]  # Responder's method, node, arguments


def divide(
    shard: list[Data],
    binned: list[Binned],
    placements: list[Placement],
    criterion: str,
    splits: dict[int, Any],
) -> list[Placement]:
    """The placements after these nodes' splits."""
    placements, pool = [dict(placement) for placement in placements], ThreadPool()
    for data, placement in zip(with_bins(shard, binned), placements, strict=True):
        part = Responder(data, CRITERIA[criterion], pool)
        for node in splits.keys() & placement.keys():
            sides = part.partition(aligned(placement.pop(node)), splits[node])
            placement.update({2 * node + at: rows for at, rows in enumerate(sides) if len(rows)})
    return placements


def answer(
    shard: list[Data],
    binned: list[Binned],
    placements: list[Placement],
    criterion: str,
    questions: list[Question],
) -> list[Any]:
    """The shard's reply to each (kind, node, arguments); None where it has none of the node's rows.

    One partition is done with before the next is touched, so a file is read in one pass.
    """
    found: list[list[Any]] = [[] for _ in questions]
    pool = ThreadPool()
    for data, placement in zip(with_bins(shard, binned), placements, strict=True):
        part = Responder(data, CRITERIA[criterion], pool)
        for (kind, node, arguments), replies in zip(questions, found, strict=True):
            if node not in placement:
                continue
            reply = getattr(part, kind)(aligned(placement[node]), *arguments)
            if kind == "find_candidate_rows":
                replies.append([_narrowed(data, *piece) for piece in reply])
            else:  # sums are added up at once, to keep one set in memory
                replies[:] = [MERGE[kind]([*replies, reply])]
    return [merge(kind, replies) for (kind, _, _), replies in zip(questions, found, strict=True)]


def merge(kind: str, replies: list[Any]) -> Any:
    """One reply for the rows of several."""
    replies = [reply for reply in replies if reply is not None]
    return MERGE[kind](replies) if replies else None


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


def extract(
    shard: list[Data], binned: list[Binned], placements: list[Placement], nodes: list[int]
) -> list[list[Data]]:
    """For each node, copies of its rows in the partitions that have some."""
    found: dict[int, list[Data]] = {node: [] for node in nodes}
    for data, part, placement in zip(shard, binned, placements, strict=True):
        stop_if_unwanted()
        origin = part.binning.origin
        for node in found.keys() & placement.keys():
            rows = placement[node]
            found[node].append(take_rows(data, rows if origin is None else origin[rows]))
    return list(found.values())


def finish(*extracts: list[list[Data]], growth: list[GrowthParameters]) -> list[Tree]:
    """Grow each node's subtree under its own limits, from every shard's `extract`."""
    nodes = zip(growth, *extracts, strict=True)
    return [builder.grow(join_rows([*chain(*parts)]), own) for own, *parts in nodes]
