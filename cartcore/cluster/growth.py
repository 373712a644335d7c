"""Growth policy for remote rows: a depth at a time, until a node is cheaper to gather whole."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._core.pool import ThreadPool
from cartcore._core.progress import progress_bar
from cartcore._core.threads import count_threads
from cartcore._core.tuning import SCREENED_ROWS_APART
from cartcore._data.rows import MAX_ROWS, Data, mapped_bytes, take_rows
from cartcore._data.weighting import Weighting
from cartcore._grow import builder
from cartcore._grow.engine import Engine, Leaf
from cartcore._grow.preparation import criterion_of
from cartcore.cluster._remote import RemoteSource
from cartcore.cluster.grafting import graft
from cartcore.cluster.rounds import run_together
from cartcore.cluster.rows import RemoteRows, with_remote_rows
from cartcore.cluster.runners import Threads
from cartcore.cluster.shards import Shards
from cartcore.tree import Tree

MAX_NODES_PER_ROUND = 256
MAX_HISTOGRAM_BYTES_PER_ROUND = 1 << 28
CANDIDATE_SHARE = 1 / 32  # of a node's bytes, what one depth of screening is expected to fetch
GATHERED_BYTES = 1 << 20, 1 << 28  # the least and the most that one task may be allowed to gather
GATHERS_PER_SHARD = 16  # so that all the tasks that run at once hold a small share of the rows
BYTES_PER_DEPTH = 1 << 21  # rows that take less time to gather than one depth's round trips
FILE_BLOCK_BYTES = 1 << 28
FILE_BYTES_PER_NODE = 48 << 20  # a node in a round may hold a quarter of this in open rows and sums
FILE_SHARDS = 8  # whatever the threads, so that sums are added in one order


class Bud(NamedTuple):
    """A leaf whose subtree the local engine will grow."""

    leaf: Leaf
    growth: GrowthParameters
    loss_share: float


def grow_in_passes(data: Data, growth: GrowthParameters, n_jobs: int | None, verbose: bool) -> Tree:
    """Grow from a mapped file, whose blocks stand in for a cluster's partitions.

    Growing depth first would visit every page of the file again for each node.
    """
    n_rows, n_bytes = len(data.y), mapped_bytes(data.X)
    blocks_per_shard = math.ceil(n_bytes / FILE_BLOCK_BYTES / FILE_SHARDS)
    size = math.ceil(n_rows / (blocks_per_shard * FILE_SHARDS))
    blocks = [take_rows(data, slice(at, at + size)) for at in range(0, n_rows, size)]
    groups = [blocks[at::FILE_SHARDS] for at in range(min(FILE_SHARDS, len(blocks)))]
    with Threads(min(count_threads(n_jobs), FILE_SHARDS)) as threads:
        sample = with_remote_rows(Shards(threads, groups), n_rows)
        return grow(sample, growth, verbose, n_bytes // FILE_BYTES_PER_NODE + 2)


def grow(
    data: Data, growth: GrowthParameters, verbose: bool, most_nodes: int = MAX_NODES_PER_ROUND
) -> Tree:
    """The tree that `builder.grow` would give for the rows that `data` is a sample of."""
    rows: RemoteRows = data.remote
    data = data._replace(dataset=rows.prepare(data, growth.criterion))
    # The pool starts no threads. It only lends memory to the nodes of a round.
    pool, weighting = ThreadPool(MAX_NODES_PER_ROUND), Weighting(weights=data.weights)
    engine = Engine(data, weighting, criterion_of(growth), growth, pool, 0, RemoteSource(rows))
    if engine.root is None:
        return builder.assemble(engine, data, growth)
    leaves, n_groups = [engine.root], 1
    buds: list[Bud] = []
    subtrees: dict[int, Tree] = {}
    histogram_bytes = engine.histogram_bytes() * len(rows.shards.futures)
    planned_depth = engine.planned_progress // rows.n_rows

    def work_in(leaves: list[Leaf]) -> int:
        return sum(leaf.n_rows * max(0, planned_depth - leaf.depth) for leaf in leaves)

    with progress_bar(engine.planned_progress, verbose) as show:
        while leaves:
            screened, has_stalled = [], _has_stalled(leaves, rows, growth)
            for leaf in leaves:
                if has_stalled or _is_worth_gathering(leaf, rows, growth, histogram_bytes):
                    buds.append(_set_aside(engine, leaf, growth))
                else:
                    screened.append(leaf)
            if _is_worth_grouping(screened, n_groups, growth):
                rows.group_by_node()
                n_groups = len(screened)
            leaves = _split_depth(engine, screened, rows, most_nodes)
            progress = engine.planned_progress - work_in(leaves + [bud.leaf for bud in buds])
            show(progress)
        for bud, tree in _finish(buds, rows):
            subtrees[bud.leaf.first_row] = replace(
                tree, gain_share=tree.gain_share * bud.loss_share
            )
            progress += work_in([bud.leaf])
            show(progress)
    return graft(builder.assemble(engine, data, growth), subtrees)


def _split_depth(engine: Engine, leaves: list[Leaf], rows: RemoteRows, most: int) -> list[Leaf]:
    """Split each leaf once, at `most` so many in a round. List what may split next."""
    n_rows = sum(leaf.n_rows for leaf in leaves) // max(len(leaves), 1)
    histogram_bytes = engine.histogram_bytes(n_rows) * len(rows.shards.futures)
    size = min(most, MAX_NODES_PER_ROUND, MAX_HISTOGRAM_BYTES_PER_ROUND // histogram_bytes + 1)
    return [
        child
        for at in range(0, len(leaves), size)
        for children in run_together(engine.split, leaves[at : at + size], rows.exchange)
        for child in children
    ]


def _is_worth_grouping(leaves: list[Leaf], n_groups: int, growth: GrowthParameters) -> bool:
    """Whether the leaves' rows have become mingled, and will be read for two more depths."""
    if len(leaves) <= SCREENED_ROWS_APART * n_groups:
        return False
    return leaves[0].depth + 2 <= (growth.max_depth or MAX_ROWS)


def _most_gathered_rows(rows: RemoteRows) -> float:
    least, most = GATHERED_BYTES
    share = rows.n_rows / (GATHERS_PER_SHARD * len(rows.shards.futures))
    return min(max(share, least / rows.row_bytes), most / rows.row_bytes)


def _is_worth_gathering(
    leaf: Leaf, rows: RemoteRows, growth: GrowthParameters, histogram_bytes: int
) -> bool:
    """Whether the leaf's rows fit in one task, and are fewer bytes than screening would move."""
    if leaf.n_rows > _most_gathered_rows(rows):
        return False
    depths = min((growth.max_depth or MAX_ROWS) - leaf.depth, leaf.n_rows.bit_length())
    n_histograms = min(2 ** (depths - 1), leaf.n_rows / max(growth.min_samples_leaf, 1))
    size = leaf.n_rows * rows.row_bytes
    return size < n_histograms * histogram_bytes + depths * CANDIDATE_SHARE * size


def _has_stalled(leaves: list[Leaf], rows: RemoteRows, growth: GrowthParameters) -> bool:
    """Whether a depth's leaves are cheaper to gather than the round trips that a chain has cost.

    A balanced tree doubles its leaves with each depth, and a chain does not. It is expected to go
    on for as long again. Its rows must fit in one task, all together.
    """
    depth = leaves[0].depth
    n_depths = min(depth - len(leaves).bit_length(), (growth.max_depth or MAX_ROWS) - depth - 1)
    size = sum(leaf.n_rows for leaf in leaves) * rows.row_bytes
    return size <= min(n_depths * BYTES_PER_DEPTH, GATHERED_BYTES[1])


def _set_aside(engine: Engine, leaf: Leaf, growth: GrowthParameters) -> Bud:
    """The limits that refer to the root are restated for a tree whose root is this leaf."""
    weight_share, loss_share = engine.set_aside(leaf)
    weight_share = max(weight_share, np.finfo(float).tiny.item())
    own = growth._replace(
        records_shares=False,
        max_depth=growth.max_depth and growth.max_depth - leaf.depth,
        min_weight_fraction_leaf=growth.min_weight_fraction_leaf / weight_share,
        min_impurity_decrease=growth.min_impurity_decrease / weight_share,
    )
    return Bud(leaf, own, loss_share)


def _batches(buds: list[Bud], rows: RemoteRows) -> list[list[Bud]]:
    """The buds in groups that each fit in one task. The end of a chain may be a task alone."""
    batches: list[list[Bud]] = []
    room = 0.0
    for bud in sorted(buds, key=lambda bud: bud.leaf.n_rows):
        if bud.leaf.n_rows > room:
            batches.append([])
            room = _most_gathered_rows(rows)
        batches[-1].append(bud)
        room -= bud.leaf.n_rows
    return batches


def _finish(buds: list[Bud], rows: RemoteRows) -> Iterator[tuple[Bud, Tree]]:
    """Each bud with its subtree. Every batch is started before the first is waited for."""
    batches = _batches(buds, rows)
    futures = [
        rows.finish([bud.leaf.first_row for bud in batch], [bud.growth for bud in batch])
        for batch in batches
    ]
    for batch, future in zip(batches, futures, strict=True):
        (trees,) = rows.shards.runner.gather([future])
        yield from zip(batch, trees, strict=True)
