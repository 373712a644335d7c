"""What each parameter may be, and how fractions and seeds become the engine's plain integers."""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._data.rows import Data
from cartcore.inputs.features import listed_columns
from cartcore.tree.schema import Schema


class Requirement(NamedTuple):
    usual: object  # a valid value, which is let through without a test
    holds: Callable[[Any], bool]
    wording: str


def is_integer(value: Any, least: float = -math.inf) -> bool:
    return isinstance(value, int | np.integer) and type(value) is not bool and bool(value >= least)


def is_number(value: Any, least: float = 0.0, most: float = math.inf) -> bool:
    kind = type(value)
    return (
        kind is float or (kind is not bool and issubclass(kind, Real))
    ) and least <= value <= most


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float | np.floating) and bool(0 < value <= 1)


def is_list(value: Any) -> bool:
    return (
        isinstance(value, Collection)
        and not isinstance(value, str | bytes | Mapping)
        and getattr(value, "ndim", 1) == 1
    )


def _is_sign(value: Any) -> bool:
    return is_number(value, -1, 1) and value in (-1, 0, 1)


def listed_signs(monotonic_cst: Any) -> Collection[Any]:
    """The signs that the parameter gives, in whichever form."""
    if monotonic_cst is None:
        return ()
    return monotonic_cst.values() if isinstance(monotonic_cst, Mapping) else monotonic_cst


def _is_word(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


def one_of(*words: str) -> Requirement:
    return Requirement(words[0], lambda v: _is_word(v, *words), " or ".join(map(repr, words)))


def or_none(needed: Requirement) -> Requirement:
    return Requirement(None, needed.holds, f"None, {needed.wording}")


NOT_NEGATIVE = Requirement(0.0, is_number, "a number >= 0")
TRUE_OR_FALSE = Requirement(True, lambda v: isinstance(v, bool | np.bool_), "True or False")

REQUIREMENTS = {
    "splitter": one_of("best", "random"),
    "max_depth": Requirement(None, lambda v: is_integer(v, 1), "None or an int >= 1"),
    "min_samples_split": Requirement(
        2, lambda v: is_integer(v, 2) or _is_fraction(v), "an int >= 2 or a float in (0, 1]"
    ),
    "min_samples_leaf": Requirement(
        1,
        lambda v: is_integer(v, 1) or (_is_fraction(v) and v < 1),
        "an int >= 1 or a float in (0, 1)",
    ),
    "min_weight_fraction_leaf": Requirement(
        0.0, lambda v: is_number(v, 0, 0.5), "a number in [0, 0.5]"
    ),
    "min_impurity_decrease": NOT_NEGATIVE,
    "max_leaf_nodes": Requirement(None, lambda v: is_integer(v, 2), "None or an int >= 2"),
    "max_features": Requirement(
        None,
        lambda v: is_integer(v, 1) or _is_fraction(v) or _is_word(v, "sqrt", "log2"),
        "None, an int >= 1, a float in (0, 1], 'sqrt' or 'log2'",
    ),
    "random_state": Requirement(
        None,
        lambda v: (
            (is_integer(v, 0) and int(v) < 2**64)
            or isinstance(v, np.random.RandomState | np.random.Generator)
        ),
        "None, an int in [0, 2**64), a RandomState or a Generator",
    ),
    "ccp_alpha": NOT_NEGATIVE,
    "class_weight": Requirement(
        None,
        lambda v: (
            _is_word(v, "balanced")
            or isinstance(v, Mapping)
            or (is_list(v) and all(isinstance(item, Mapping) for item in v))
        ),
        "None, 'balanced', a dict from label to weight, or a list of such dicts",
    ),
    "monotonic_cst": Requirement(
        None,
        lambda v: (is_list(v) or isinstance(v, Mapping)) and all(map(_is_sign, listed_signs(v))),
        "None, an array-like of -1, 0 or 1, or a dict from column name to one of these",
    ),
    "costs": Requirement(
        None,
        lambda v: isinstance(v, Mapping),
        "None or a dict from (true label, predicted label) to cost",
    ),
    "categorical_features": Requirement(
        "from_dtype",
        lambda v: v is None or _is_word(v, "from_dtype") or is_list(v),
        "'from_dtype', None, or a list of column names, indices or booleans",
    ),
    "categorical_split": one_of("auto", "subset", "one_vs_rest"),
    "search": one_of("auto", "sorted"),
    "n_jobs": Requirement(None, lambda v: is_integer(v) and v != 0, "None or an int other than 0"),
    "verbose": Requirement(0, lambda v: isinstance(v, bool) or is_integer(v, 0), "an int >= 0"),
}

FOREST_REQUIREMENTS = {
    "n_estimators": Requirement(100, lambda v: is_integer(v, 1), "an int >= 1"),
    "bootstrap": TRUE_OR_FALSE,
    "warm_start": TRUE_OR_FALSE,
    "max_samples": Requirement(
        None,
        lambda v: (
            is_integer(v, 1) or (isinstance(v, float | np.floating) and bool(0 < v < math.inf))
        ),
        "None, an int >= 1 or a finite float > 0",
    ),
    "oob_score": Requirement(
        False, lambda v: TRUE_OR_FALSE.holds(v) or callable(v), "True, False or a metric function"
    ),
    "class_weight": Requirement(
        None,
        lambda v: _is_word(v, "balanced_subsample") or REQUIREMENTS["class_weight"].holds(v),
        "None, 'balanced', 'balanced_subsample', a dict from label to weight, or a list of dicts",
    ),
}


def check_parameters(
    parameters: Mapping[str, Any], requirements: Mapping[str, Requirement], owner: str
) -> None:
    """Refuse the first parameter that fails its requirement. Other entries are passed over."""
    for name, value in parameters.items():
        needed = requirements.get(name)
        if needed and value is not needed.usual and not needed.holds(value):
            raise ValueError(
                f"The {name!r} parameter of {owner} must be {needed.wording}. "
                f"Got {value!r} instead."
            )


def resolve_rows(limit: Any, data: Data, least: int) -> int:
    """A count of rows, given as one or as a fraction of the rows that have weight."""
    if limit is None:
        return least
    if type(limit) is int or isinstance(limit, np.integer):
        return int(limit)
    n_rows = len(data.y) if data.weights is None else int(np.count_nonzero(data.weights))
    return max(least, math.ceil(limit * (data.remote.n_rows if data.remote else n_rows)))


def resolve_max_features(choice: Any, n_features: int) -> int:
    if choice is None:
        return n_features
    if isinstance(choice, str):
        return max(1, math.isqrt(n_features) if choice == "sqrt" else n_features.bit_length() - 1)
    return min(n_features, int(choice)) if is_integer(choice) else max(1, int(choice * n_features))


def draw_seed(random_state: Any) -> int:
    """None draws from NumPy's global generator, so that `np.random.seed` makes a run repeatable."""
    if is_integer(random_state):
        return int(random_state)
    return int.from_bytes((np.random if random_state is None else random_state).bytes(8), "little")


def signs_by_position(by_column: Mapping[Any, Any], schema: Schema) -> list[int]:
    """A dict for `monotonic_cst` as one sign per feature."""
    signs = [0] * len(schema.columns)
    for column, sign in by_column.items():
        (at,) = listed_columns("monotonic_cst", [column], schema.names, len(signs))
        signs[at] = sign
    return signs


def resolve_monotonic(signs: Any, schema: Schema, data: Data) -> tuple[int, ...]:
    """One sign per feature, or none at all if nothing is constrained."""
    if signs is None:
        return ()
    if data.y.shape[1] > 1 or max(data.n_classes, default=0) > 2:
        problem = "multiple outputs" if data.y.shape[1] > 1 else "multiclass classification"
        raise ValueError(
            f"Monotonicity constraints are not supported with {problem}. Leave monotonic_cst out."
        )
    n_features = len(schema.columns)
    if isinstance(signs, Mapping):
        signs = signs_by_position(signs, schema)
    if len(signs) != n_features:
        raise ValueError(
            f"monotonic_cst has shape {len(signs)} but the input data X has {n_features} features. "
            "Give one entry per column."
        )
    return tuple(map(int, signs)) if any(signs) else ()


def check_monotonic_order(growth: GrowthParameters, schema: Schema) -> None:
    """Refuse, by name, a monotonic constraint on a column that has no order."""
    for at, sign in enumerate(growth.monotonic):
        if sign and schema.n_levels[at]:
            name = schema.columns[at].name
            raise ValueError(
                "monotonic_cst is not supported with categorical features, and column "
                f"{at if name is None else name!r} is one. "
                "Encode it as numbers or as an ordered category, or drop the option."
            )


def criterion_name(criterion: str) -> str:
    """Without scikit-learn's older name: Friedman's score ranks the splits alike."""
    return "squared_error" if criterion == "friedman_mse" else criterion
