"""Growth policy for remote rows: a level at a time, until a node is cheaper to gather whole."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cartcore import builder
from cartcore._engine import Engine, Leaf
from cartcore._workers import Crew
from cartcore.cluster import tasks
from cartcore.cluster.grafting import graft
from cartcore.cluster.rounds import run_together
from cartcore.cluster.rows import RemoteRows, with_remote_rows
from cartcore.cluster.shards import Shards, Threads
from cartcore.problem import MAX_ROWS, Data, Rules, take_rows
from cartcore.threads import Team, count_threads
from cartcore.tree import Tree

MAX_NODES_PER_ROUND = 256
MAX_TABLE_BYTES_PER_ROUND = 1 << 28
OPEN_SHARE = 1 / 32  # of a node's bytes, what a level of screening is expected to fetch
GATHERED_BYTES = 1 << 20, 1 << 28  # the least and the most that one task may be allowed to gather
GATHERS_PER_SHARD = 16  # so that all the tasks that run at once hold a small share of the rows
FILE_BLOCK_BYTES = 1 << 28


class Bud(NamedTuple):
    """A leaf whose subtree the local engine will grow."""

    leaf: Leaf
    rules: Rules
    loss_share: float


def grow_in_passes(data: Data, rules: Rules, n_jobs: int | None, verbose: bool) -> Tree:
    """Grow from a mapped file, whose blocks stand in for a cluster's partitions.

    Growing depth first would visit every page of the file again for each node.
    """
    n_rows, n_threads = len(data.y), count_threads(n_jobs)
    n_blocks = math.ceil(builder.mapped_bytes(data.X) / FILE_BLOCK_BYTES / n_threads) * n_threads
    size = math.ceil(n_rows / n_blocks)
    blocks = [take_rows(data, slice(at, at + size)) for at in range(0, n_rows, size)]
    with Threads(n_threads) as threads:
        shards = Shards(threads, [blocks[at::n_threads] for at in range(n_threads)][: len(blocks)])
        return grow(with_remote_rows(shards, n_rows), rules, verbose)


def grow(data: Data, rules: Rules, verbose: bool) -> Tree:
    """The tree that `builder.grow` would give for the rows that `data` is a sample of."""
    rows: RemoteRows = data.remote
    engine = Engine(data, rules, Crew(Team(MAX_NODES_PER_ROUND)))
    leaves = [] if engine.root is None else [engine.root]
    buds: list[Bud] = []
    planned_depth = engine.planned_progress // rows.n_rows

    def work_left(leaves: list[Leaf]) -> int:
        return sum(leaf.n_rows * max(0, planned_depth - leaf.depth) for leaf in leaves)

    with builder.progress_bar(engine.planned_progress, verbose) as show:
        if leaves:
            engine.prepare_screen(True, MAX_ROWS)
        table_bytes = engine.table_bytes * len(rows.shards.futures)
        while leaves:
            screened = []
            for leaf in leaves:
                if _is_worth_gathering(leaf, rows, rules, table_bytes):
                    buds.append(_set_aside(engine, leaf, rules))
                else:
                    screened.append(leaf)
            size = min(MAX_TABLE_BYTES_PER_ROUND // table_bytes + 1, MAX_NODES_PER_ROUND)
            leaves = []
            for at in range(0, len(screened), size):
                for children in run_together(engine.split, screened[at : at + size], rows.exchange):
                    leaves += children
            show(engine.planned_progress - work_left(leaves + [bud.leaf for bud in buds]))

        subtrees = {}
        progress = engine.planned_progress - work_left([bud.leaf for bud in buds])
        for batch, future in [(batch, _finish(rows, batch)) for batch in _batches(buds, rows)]:
            for bud, tree in zip(batch, *rows.shards.gather([future]), strict=True):
                subtrees[bud.leaf.place] = replace(
                    tree, gain_share=tree.gain_share * bud.loss_share
                )
            progress += work_left([bud.leaf for bud in batch])
            show(progress)
    return graft(builder.assemble(engine, data, rules), subtrees)


def _most_gathered_rows(rows: RemoteRows) -> float:
    least, most = GATHERED_BYTES
    share = rows.n_rows / (GATHERS_PER_SHARD * len(rows.shards.futures))
    return min(max(share, least / rows.row_bytes), most / rows.row_bytes)


def _is_worth_gathering(leaf: Leaf, rows: RemoteRows, rules: Rules, table_bytes: int) -> bool:
    """Whether the leaf's rows fit in one task, and are fewer bytes than screening would move."""
    if builder.ALWAYS_SCREEN or leaf.n_rows > _most_gathered_rows(rows):
        return False
    levels = min((rules.max_depth or MAX_ROWS) - leaf.depth, leaf.n_rows.bit_length())
    n_tables = min(2 ** (levels - 1), leaf.n_rows / max(rules.min_samples_leaf, 1))
    size = leaf.n_rows * rows.row_bytes
    return size < n_tables * table_bytes + levels * OPEN_SHARE * size


def _set_aside(engine: Engine, leaf: Leaf, rules: Rules) -> Bud:
    """The limits that refer to the root are restated for a tree whose root is this leaf."""
    weight_share, loss_share = engine.set_aside(leaf)
    weight_share = max(weight_share, np.finfo(float).tiny.item())
    own = rules._replace(
        max_depth=rules.max_depth and rules.max_depth - leaf.depth,
        min_weight_fraction_leaf=rules.min_weight_fraction_leaf / weight_share,
        min_impurity_decrease=rules.min_impurity_decrease / weight_share,
    )
    return Bud(leaf, own, loss_share)


def _batches(buds: list[Bud], rows: RemoteRows) -> list[list[Bud]]:
    """The buds in groups that each fit in one task."""
    batches: list[list[Bud]] = []
    room = 0.0
    for bud in sorted(buds, key=lambda bud: bud.leaf.n_rows):
        if bud.leaf.n_rows > room:
            batches.append([])
            room = _most_gathered_rows(rows)
        batches[-1].append(bud)
        room -= bud.leaf.n_rows
    return batches


def _finish(rows: RemoteRows, batch: list[Bud]) -> Any:
    """The future of the buds' subtrees. Their rows go from worker to worker, not through here."""
    nodes = [rows.nodes[bud.leaf.place] for bud in batch]
    extracts = rows.shards.submit(tasks.extract, rows.placements, nodes=nodes)
    first, *others = ([extract] for extract in extracts)
    rules = [bud.rules for bud in batch]
    return rows.shards._replace(futures=first).submit(tasks.finish, *others, rules=rules)[0]
