"""Keeping copied rows on one side of a held-out score."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cartcore._data.rows import columns_of
from cartcore.cli.chance import Columns, alike, as_numbers, find_originals
from cartcore.cli.datasets import Training
from cartcore.cli.messages import note
from cartcore.cli.rows import Sample
from cartcore.estimators.unwrapping import unwrap
from cartcore.tree.notation import count_text

CURE = "if they are separate cases, pass --repeats apart"


def keep_copies_together(training: Training) -> Training:
    """With each copy in the group of its original."""
    X, y, weights = training.sample
    features = list(map(as_numbers, X.columns))
    originals = _originals(features, _outcomes(as_numbers(y), weights), training.repeats)
    if originals is None:
        return training
    if training.repeats is None:
        n_copies = (originals != np.arange(len(y))).sum()
        note(
            f"copies are held out with their originals: {n_copies:,} of {len(y):,} rows, which are "
            f"too alike for chance; {CURE}"
        )
    groups = training.groups
    groups = pa.chunked_array([originals]) if groups is None else groups.take(originals)
    return training._replace(groups=groups)


def without_copies(held_out: Sample, path: Path, training: Training, model: Any) -> Sample:
    """The rows of another file, less those that are copies of a training row."""
    fitted, both = unwrap(model, forests=True), (training.sample, held_out)
    encoded = (columns_of(fitted.encode(each.X)) for each in both)
    features = list(map(np.concatenate, zip(*encoded, strict=True)))
    y = np.concatenate([fitted.encode_targets(each.y, len(each.y))[0][:, 0] for each in both])
    weights = [each.weights for each in both if each.weights is not None]
    outcomes, n_trained = (
        _outcomes(y, np.hstack(weights) if weights else None),
        len(training.sample.y),
    )
    originals = _originals(features, outcomes, training.repeats)
    if originals is None or (is_new := originals[n_trained:] >= n_trained).all():
        return held_out
    if alike([*features, *outcomes]).firsts.max() < n_trained:
        note(f"{path} has only copies of training rows, so its error is not held out")
        return held_out
    copies = count_text(int((~is_new).sum()), "row")
    note(f"{path}: left out {copies} copied from the training table; {CURE}")
    return held_out.take(np.flatnonzero(is_new))


def _outcomes(y: np.ndarray, weights: np.ndarray | None) -> Columns:
    return [y] if weights is None else [y, weights]


def _originals(features: Columns, outcomes: Columns, stated: str | None) -> np.ndarray | None:
    if stated is None:
        return find_originals(features, outcomes)
    rows = alike([*features, *outcomes])
    return rows.firsts[rows.of_row] if rows.sizes.max() > 1 else None
