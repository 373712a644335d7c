"""A table of counts, whose --weight says how many cases each row stands for."""

import numpy as np
import pyarrow as pa

from cartcore.cli import cells
from cartcore.cli.chance import Alike, alike, as_numbers
from cartcore.cli.datasets import Training
from cartcore.cli.messages import note
from cartcore.cli.tables import Table

MOST_ROWS = 200_000  # past this, one row stands for several cases
LEAST_PARTS = 20  # into which a large count is divided, so that each fold and each tree has some
UNLIKELY = 0.001  # a chance that is too small for a sample


def spell_out_counts(training: Training, table: Table) -> Training:
    """With a row for each case, if the weights are counts.

    Held out whole, a row would take all the cases of its kind with it. But the weights of a sample
    are no counts: spelled out, each row would be on both sides of a score.
    """
    name, sample = training.weighing.weight, training.sample
    if name is None or sample.weights is None or training.repeats == "together":
        return training
    counts = cells.numbers(table, name).to_numpy().astype(float)
    if (counts == 1).all():
        return training
    is_counted = training.repeats or _is_table_of_counts(training, table, sample.weights / counts)
    if (counts % 1).any():
        if is_counted:
            note(f"{name!r} has fractions, so it is not taken for counts, and a row is one case")
        return training
    if not is_counted:
        note(
            f"{name!r} is not taken for counts, whose table would have one row for each target "
            "under the same features, so a row is one case; --repeats apart makes it many"
        )
        return training

    parts, cases = counts, f"{counts.sum():,.0f} cases"
    if counts.sum() > MOST_ROWS:
        parts = counts.clip(max=max(LEAST_PARTS, MOST_ROWS // len(counts)))
        cases += f", in {parts.sum():,.0f} weighted rows"
    cure = "; if each row is one case, pass --repeats together" * (training.repeats is None)
    note(f"{name!r} is taken for counts of {cases}{cure}")
    rows = np.arange(len(counts)).repeat(parts.astype(int))
    weights = (sample.weights / parts)[rows]
    return training._replace(
        sample=sample.take(rows)._replace(weights=None if (weights == 1).all() else weights),
        groups=None if training.groups is None else training.groups.take(rows),
        repeats="apart",
    )


def _is_table_of_counts(training: Training, table: Table, exposures: np.ndarray) -> bool:
    """Whether the same features come with several targets, and yet no row repeats.

    A sample that did the first would repeat some rows too.
    """
    X, y, _ = training.sample
    if len(y.unique()) > max(2, len(y) / 2):  # measurements never repeat anyway
        return False
    used = {*X.column_names, training.target, *training.weighing.columns}
    unused = (table[name] for name in table.names if name not in used)
    ignored = [c for c in unused if not pa.types.is_nested(c.type) and len(c.unique()) < len(c)]
    outcomes = alike([as_numbers(y), exposures])
    for columns in (X.columns, X.columns + ignored):
        kinds = alike(list(map(as_numbers, columns)))
        if len(alike([kinds.of_row, outcomes.of_row]).sizes) == len(y):
            return _recur_often(kinds, outcomes)
    return False


def _recur_often(kinds: Alike, outcomes: Alike) -> bool:
    """Whether half the rows share their features, or so many that a sample would repeat a row."""
    n_rows, sizes = len(kinds.of_row), kinds.sizes[kinds.sizes > 1]
    n_pairs = (sizes * (sizes - 1) / 2).sum()
    chance_to_differ = 1 - ((outcomes.sizes / n_rows) ** 2).sum()
    return bool(sizes.sum() >= n_rows / 2 or chance_to_differ**n_pairs < UNLIKELY)
