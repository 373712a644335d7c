"""y to finite numbers or class codes, with one column per output."""

import datetime
import math
import sys
from typing import Any

import numpy as np

from cartcore._data.rows import is_sparse
from cartcore.inputs.arrays import as_array, extremes
from cartcore.inputs.columns import check_zone, refuse_other_sort
from cartcore.inputs.frames import Frame, is_dask, is_frame, is_series, read_series
from cartcore.inputs.notices import warn
from cartcore.inputs.vectors import Vector, read_array
from cartcore.tree.schema import UNSEEN


def read_outputs(y: Any, what: str, n_rows: int) -> list[Vector]:
    """The columns of a vector, a matrix or a frame that goes with the rows of X."""
    if type(y) is not np.ndarray:
        if y is None:
            raise no_target()
        if is_dask(y):
            y = y.compute()
        if is_series(y):
            return _of_length([read_series(y, what)], what, n_rows)
        if is_frame(y):
            frame = Frame(y, what)
            return _of_length(frame.vectors(range(frame.shape[1])), what, n_rows)
        if is_sparse(y):
            raise TypeError(f"{what} is sparse. Make it dense with .toarray().")
        y = as_array(y, what)
    if y.ndim == 1:
        return _of_length([read_array(y, what)], what, n_rows)
    if y.ndim != 2:
        raise ValueError(f"{what} has shape {y.shape}. Give one entry for each row of X.")
    return _of_length([read_array(column, what) for column in y.T], what, n_rows)


def _of_length(outputs: list[Vector], what: str, n_rows: int) -> list[Vector]:
    if not outputs or outputs[0].n_rows != n_rows:
        raise unequal_lengths(what, n_rows, outputs[0].n_rows if outputs else 0)
    return outputs


def no_target() -> ValueError:
    return ValueError("A tree requires y to be passed, but the target y is None.")


def unequal_lengths(what: str, n_rows: int, found: int) -> ValueError:
    return ValueError(
        f"X and {what} have inconsistent numbers of samples: {n_rows} and {found}. "
        "Give one entry for each row of X."
    )


def _as_matrix(columns: list[np.ndarray]) -> np.ndarray:
    return columns[0][:, None] if len(columns) == 1 else np.stack(columns, axis=1)


def _not_finite(what: str) -> ValueError:
    return ValueError(
        f"{what} contains NaN, None or infinity. Drop those rows, or fill the values in."
    )


def finite_numbers(vector: Vector, keep_distinct: bool) -> tuple[np.ndarray, float, float]:
    """Contiguous float64, with its least and greatest value."""
    vector = vector.decoded()
    if vector.kind not in ("number", "boolean"):
        raise ValueError(
            f"{vector.what} must hold numbers, not text, dates or durations. Convert it"
            + (", or use a classifier if these are labels." if keep_distinct else ".")
        )
    numbers = vector.values
    if numbers.dtype != np.float64 or vector.missing is not None:
        numbers = vector.distinct_numbers() if keep_distinct else vector.numbers()
    numbers = np.ascontiguousarray(numbers, np.float64)
    low, high = extremes(numbers)
    if not -math.inf < low <= high < math.inf:
        raise _not_finite(vector.what)
    return numbers, low, high


def read_numbers(y: Any, n_rows: int) -> np.ndarray:
    """The targets of a regression."""
    outputs = read_outputs(y, "y", n_rows)
    return _as_matrix([finite_numbers(output, keep_distinct=True)[0] for output in outputs])


def learn_labels(y: Any, n_rows: int) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Class codes, and for each output the sorted labels that they stand for."""
    codes, classes = [], []
    for output in read_outputs(y, "y", n_rows):
        labels, indices = _factorize_labels(output)
        classes.append(labels)
        codes.append(indices)
    return _as_matrix(codes), tuple(classes)


def encode_labels(y: Any, n_rows: int, classes: tuple[np.ndarray, ...]) -> np.ndarray:
    """The codes of labels among classes learnt before; -1 for any other label."""
    codes, found = learn_labels(y, n_rows)
    check_outputs(codes, len(classes))
    for output, (new, known) in enumerate(zip(found, classes, strict=True)):
        if _is_zoned(new) or _is_zoned(known):
            if _is_zoned(known):
                check_zone("y", _is_zoned(new), was_zoned=True)
            new, known = (read_array(labels, "y").values for labels in (new, known))
        if new.dtype.kind in "Mm" and new.dtype.kind == known.dtype.kind:
            new, known = (times.astype(np.result_type(new, known)) for times in (new, known))
        index = {label: code for code, label in enumerate(known.tolist())}
        refuse_other_sort("y", new.tolist(), index)
        table = np.array([index.get(label, UNSEEN) for label in new.tolist()], np.int32)
        codes[:, output] = table[codes[:, output]]
    return codes


def _is_zoned(labels: np.ndarray) -> bool:
    return isinstance(labels[0], datetime.datetime) and labels[0].tzinfo is not None


def require_one_output(y: Any, targets: np.ndarray, owner: str) -> None:
    """`targets` is the caller's y, once it is read."""
    if targets.shape[1] > 1:
        raise ValueError(
            f"{owner} does not support several outputs, and y has {targets.shape[1]} columns. "
            "Fit one model per column."
        )
    if isinstance(y, np.ndarray) and y.ndim == 2:  # scikit-learn asks for these very words
        exceptions = sys.modules.get("sklearn.exceptions")
        warn(
            "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
            getattr(exceptions, "DataConversionWarning", UserWarning),
        )


def check_outputs(y: np.ndarray, n_outputs: int) -> None:
    if y.shape[1] != n_outputs:
        raise ValueError(f"y has {y.shape[1]} output(s), but the model was fitted on {n_outputs}.")


def _factorize_labels(output: Vector) -> tuple[np.ndarray, np.ndarray]:
    output, labels, codes = output.factorize()
    if output.missing is not None:
        raise _not_finite(output.what)
    if output.zone is not None:
        return _in_zone(labels, output.zone, output.what), codes
    if _is_zoned(labels):  # the categories of a pandas or Arrow column
        return _factorize_labels(output.decoded())
    if labels.dtype.kind == "O":
        labels, codes = _sort_objects(labels, codes, output.what)
    if labels.dtype.kind == "f":
        if np.isinf(labels).any():
            raise _not_finite(output.what)
        if (labels != np.floor(labels)).any():
            raise ValueError(
                f"Unknown label type: continuous. {output.what} has fractions, and a classifier "
                "needs discrete labels. Use a regressor, or convert the labels to text."
            )
    return labels, codes


def _in_zone(times: np.ndarray, zone: datetime.tzinfo, what: str) -> np.ndarray:
    """UTC times as Python's datetimes, since NumPy's have no zone."""
    rounded = times.astype("M8[us]")
    if (rounded != times).any():
        raise ValueError(f"{what} has zoned times finer than a microsecond. Round them.")
    instants = (time.replace(tzinfo=datetime.UTC) for time in rounded.tolist())
    return np.fromiter((instant.astimezone(zone) for instant in instants), object)


def _sort_objects(labels: np.ndarray, codes: np.ndarray, what: str) -> tuple[np.ndarray, ...]:
    """Sort the distinct labels alone, and take numbers out of their boxes."""
    try:
        labels, ranks = np.unique(labels, return_inverse=True)
    except TypeError:
        raise TypeError(
            f"Unknown label type: {what} mixes labels that cannot be sorted, such as text and "
            "numbers. Convert them to one type."
        ) from None
    if isinstance(labels[0], int | float):
        labels = read_array(labels, what).values
    return labels, ranks.astype(np.int32)[codes]
