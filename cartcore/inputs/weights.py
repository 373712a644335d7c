"""sample_weight and class_weight to one weight per row, or None if every row counts once."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from cartcore.inputs.targets import finite_numbers, read_outputs

WEIGHED = "class_weight times sample_weight"


def read_weights(sample_weight: Any, n_rows: int, what: str = "sample_weight") -> np.ndarray | None:
    if sample_weight is None:
        return None
    numbers, low, high = weight_numbers(sample_weight, n_rows, what)
    if high == 0:
        raise no_weight(what)
    return None if low == high == 1 else numbers


def weight_numbers(
    weights: Any, n_rows: int, what: str = "sample_weight"
) -> tuple[np.ndarray, float, float]:
    """Weights that may all be zero, as one partition's may; with the least and the greatest."""
    if isinstance(weights, Real):
        weights = np.full(n_rows, weights)
    first, *others = read_outputs(weights, what, n_rows)
    if others:
        raise ValueError(f"{what} has several columns. Sample weights must be 1D: one per row.")
    numbers, low, high = finite_numbers(first, keep_distinct=False)
    if low < 0:
        raise ValueError(f"Negative values in {what}. Use a weight of zero to leave a row out.")
    return numbers, low, high


def no_weight(what: str) -> ValueError:
    return ValueError(f"{what} is zero for every row. Give some rows a positive weight.")


def relative(weights: np.ndarray | None) -> np.ndarray | None:
    """Weights scaled to at most 1, so that their sum is in range."""
    return None if weights is None else weights / weights.max()


def weigh_classes(
    class_weight: Any,
    codes: np.ndarray,
    classes: tuple[np.ndarray, ...],
    weights: np.ndarray | None,
) -> np.ndarray | None:
    """Multiply each row's weight by that of its class, in every output."""
    if class_weight is None:
        return weights
    factors = class_factors(class_weight, codes, classes, weights)
    return read_weights(apply_class_factors(factors, codes, weights), len(codes), WEIGHED)


def balancing_weights(
    codes: np.ndarray, classes: tuple[np.ndarray, ...], counts: np.ndarray | None
) -> np.ndarray:
    """A weight per row that, multiplied by its count, gives each class drawn the same total."""
    return apply_class_factors(class_factors("balanced", codes, classes, counts), codes, None)


def class_factors(
    class_weight: Any,
    codes: np.ndarray,
    classes: tuple[np.ndarray, ...],
    weights: np.ndarray | None,
) -> list[np.ndarray]:
    """Per output: the factor of a held-out label that training never saw, then each class's."""
    if isinstance(class_weight, str) or (isinstance(class_weight, Mapping) and len(classes) == 1):
        class_weight = [class_weight] * len(classes)
    if isinstance(class_weight, Mapping) or len(class_weight) != len(classes):
        raise ValueError(
            f"y has {len(classes)} output(s), so class_weight must be 'balanced' or a list with "
            "one dict for each."
        )
    return [
        _balancing(np.bincount(column + 1, relative(weights)))
        if isinstance(choice, str)
        else np.array([1.0, *_listed(choice, labels.tolist())])
        for choice, column, labels in zip(class_weight, codes.T, classes, strict=True)
    ]


def apply_class_factors(
    factors: list[np.ndarray], codes: np.ndarray, weights: np.ndarray | None
) -> Any:
    product = 1.0 if weights is None else weights
    with np.errstate(over="ignore"):
        for table, column in zip(factors, codes.T, strict=True):
            product = product * table[column + 1]
    return product


def _balancing(totals: np.ndarray) -> np.ndarray:
    """Factors that give each class present the same total, and keep the sum of all."""
    share = totals.sum() / np.count_nonzero(totals)
    return np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0)


def _listed(choice: Mapping[Any, Any], labels: list[Any]) -> list[float]:
    known = set(labels)
    strays = [key for key in choice if key not in known]
    # A fold may lack a class. A stray key beside a class without one is more likely a misspelling.
    if strays and not known <= set(choice):
        raise ValueError(f"class_weight has the keys {strays}, but the classes of y are {labels}.")
    for label, factor in choice.items():
        if not (isinstance(factor, Real) and 0 <= float(factor) < math.inf):
            raise ValueError(
                f"class_weight gives {label!r} the weight {factor!r}. Use a finite number >= 0."
            )
    return [choice.get(label, 1.0) for label in labels]
