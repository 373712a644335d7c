"""Whether rows that repeat are copies of one case, or separate cases that are alike by chance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cartcore.cli.cells import Cells

Columns = Sequence[np.ndarray]  # of numbers, or of the codes of levels

RARE = 0.3  # a row is rare if chance would give the table fewer rows like it
# A row that passes both of these is a common case, such as an idle account with zeros throughout.
COMMON_ROWS, COMMON_SHARE = 25, 0.01
LEAST_EXCESS = 3  # rare rows are copied if they repeat this many times as often as by chance
NEGLIGIBLE = 0.01  # of all the repeats by chance. No further column could change the verdict
LEAST_MIXED = 0.07  # features recur by chance if this share of them has several outcomes


class Alike(NamedTuple):
    """The sets of rows that agree in some columns."""

    firsts: np.ndarray  # each set's first row
    of_row: np.ndarray  # each row's set
    sizes: np.ndarray


def as_numbers(column: Cells) -> np.ndarray:
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.to_numpy()
    return pc.dictionary_encode(column).combine_chunks().indices.fill_null(-1).to_numpy()


def alike(columns: Columns) -> Alike:
    n_rows = len(columns[0])
    tied, sets = np.arange(n_rows), np.zeros(n_rows, np.int64)  # the rows not yet told apart
    for column in columns:
        values, codes = np.unique(column[tied], return_inverse=True)
        _, sets, sizes = np.unique(
            sets * len(values) + codes, return_inverse=True, return_counts=True
        )
        tied, sets = tied[sizes[sets] > 1], sets[sizes[sets] > 1]
    labels = np.arange(n_rows)
    labels[tied] = n_rows + sets
    return Alike(*np.unique(labels, return_index=True, return_inverse=True, return_counts=True)[1:])


def outcomes_vary(kinds: Alike, rows: Alike) -> bool:
    """Whether the same features often come with another outcome, as those of a copy never do.

    `kinds` agree in their features, and `rows` in their outcomes too.
    """
    n_outcomes = np.bincount(kinds.of_row[rows.firsts])
    return bool((n_outcomes > 1).sum() > LEAST_MIXED * (kinds.sizes > 1).sum())


def find_originals(features: Columns, outcomes: Columns) -> np.ndarray | None:
    """For each row, the first of which it is a copy, or else itself. None if no row is a copy."""
    kinds = alike(features)
    rows = alike([kinds.of_row, *outcomes])
    repeats = rows.sizes > 1
    if not repeats.any():
        return None

    # How many rows like each would there be, if the columns were independent? Features whose
    # outcomes vary do repeat by chance, however they depend on each other.
    n_rows = len(rows.of_row)
    if outcomes_vary(kinds, rows):
        expected, columns = kinds.sizes[kinds.of_row[rows.firsts]].astype(float), outcomes
    else:
        expected, columns = np.full(len(repeats), float(n_rows)), [*features, *outcomes]
    for column in columns:
        expected *= _chances(column[rows.firsts], rows.sizes)
        if expected.sum() < NEGLIGIBLE:
            break

    is_rare = (expected < RARE) & (rows.sizes <= max(COMMON_ROWS, COMMON_SHARE * n_rows))
    is_copied, by_chance = is_rare & repeats, expected[is_rare].sum()
    if is_copied.sum() <= max(LEAST_EXCESS * (by_chance + np.sqrt(by_chance)), repeats.sum() / 2):
        return None
    return np.where(is_copied[rows.of_row], rows.firsts[rows.of_row], np.arange(n_rows))


def _chances(column: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For the value of each distinct row, the chance that another row has it."""
    values, codes, n_holders = np.unique(column, return_inverse=True, return_counts=True)
    chances = np.bincount(codes, sizes) / sizes.sum()
    # A value that no other row has is one of many that might have been: as many as the finest
    # step of the column goes into its usual one.
    if len(steps := np.diff(values[np.isfinite(values)] / 2)):
        chances[n_holders == 1] *= steps.min() / (np.median(steps) or 1)
    return chances[codes]
