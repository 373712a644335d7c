"""What is said of a node: its prediction, its rows, and its rate or mean.

Each function gives one text per node, and works on all the nodes at once, for speed.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cartcore.estimators.fitted import FittedModel
from cartcore.inputs.parameters import signs_by_position
from cartcore.reading.arguments import check_count
from cartcore.reading.equation_text import equation_pieces
from cartcore.reading.shares import (
    class_texts,
    event_of,
    qualifier_of,
    shown_value,
    weight_shares,
)
from cartcore.tree.conditions import feature_name
from cartcore.tree.notation import (
    DISPLAY_DIGITS,
    count_texts,
    number_text,
    number_texts,
    one_line,
    percent_text,
    percent_texts,
)


@dataclass(frozen=True)
class Detail:
    """How much to say. The names are those of scikit-learn's arguments."""

    decimals: int | None = None  # of thresholds and values; None goes by significant digits
    digits: int = DISPLAY_DIGITS  # of values
    node_ids: bool = False
    proportion: bool = False  # rows as a share of all rows
    impurity: bool = False
    show_weights: bool = False

    def __post_init__(self) -> None:
        check_count("decimals (or precision)", self.decimals)

    def spell(self, numbers: np.ndarray) -> list[str]:
        return number_texts(numbers, self.digits, self.decimals)


def prediction_texts(fitted: FittedModel, nodes: np.ndarray, detail: Detail) -> list[str]:
    """A class, a number or an equation."""
    tree = fitted.tree
    if fitted.classes:
        outputs = enumerate(fitted.answers.class_codes(nodes).T)
        return _joined(
            [np.array(class_texts(fitted, at), object)[codes].tolist() for at, codes in outputs]
        )
    if tree.equations is None:
        return _value_texts(fitted, nodes, detail)
    return [" ".join(equation_pieces(tree, fitted.shown_schema, at, detail.digits)) for at in nodes]


def summary_texts(
    fitted: FittedModel, nodes: np.ndarray, has_prediction: np.ndarray, detail: Detail
) -> list[str]:
    """Such as `367 rows, 24.0% bad`. A mean is left out where the prediction gives it."""
    tree = fitted.tree
    rows = tree.n_node_samples[nodes]
    if detail.proportion:
        sizes = [f"{share} of rows" for share in percent_texts(rows / tree.n_node_samples[0])]
    else:
        sizes = count_texts(rows, "row")
    parts = [[f"node {node}" for node in nodes.tolist()]] if detail.node_ids else []
    parts.append(sizes)
    if fitted.classes:
        parts += _share_texts(fitted, nodes)
    else:
        average = "median" if fitted.criterion == "absolute_error" else "mean"
        lacking = np.flatnonzero(~has_prediction)
        values = _value_texts(fitted, nodes[lacking], detail)
        for at, value in zip(lacking.tolist(), values, strict=True):
            sizes[at] = f"{sizes[at]}, {average} {value}"
    if (shares := weight_shares(tree, nodes)) is not None:
        parts.append([f"{share} of weight" for share in percent_texts(shares)])
    if detail.impurity:
        name = fitted.criterion.replace("_", " ")
        impurities = number_texts(tree.impurity[nodes], 3, detail.decimals)
        parts.append([f"{name} {impurity}" for impurity in impurities])
    if detail.show_weights and fitted.classes:
        weights = tree.value[nodes] * tree.weighted_n_node_samples[nodes, None, None]
        for output, labels in enumerate(fitted.classes):
            by_class = [detail.spell(weights[:, output, code]) for code in range(len(labels))]
            parts.append([f"weights [{listed}]" for listed in _joined(by_class)])
    return _joined(parts)


def shown_classes(fitted: FittedModel, nodes: np.ndarray) -> list[np.ndarray]:
    """Per output, the class whose share each node shows: the same one throughout if it has two."""
    events = [event_of(fitted, output) for output in range(len(fitted.classes))]
    predicted = list(fitted.answers.class_codes(nodes).T) if None in events else []
    return [
        predicted[output] if event is None else np.full(len(nodes), event)
        for output, event in enumerate(events)
    ]


class Gauge(NamedTuple):
    """A bar for each node, by which to compare them at a glance."""

    spans: np.ndarray  # (nodes, 2): where each bar starts and stops, on a track from 0 to 1
    caption: str


def gauge(fitted: FittedModel, nodes: np.ndarray) -> Gauge | None:
    """Bars for the share or the value shown; None if there is no single number to show.

    The greatest fills the track, so that the rates of a rare event can be told apart.
    """
    if fitted.tree.n_outputs > 1 or fitted.tree.equations is not None:
        return None
    [codes] = shown_classes(fitted, nodes) or [np.zeros(len(nodes), np.intp)]
    values = shown_value(fitted)[nodes, 0, codes]
    low, high = min(values.min(), 0.0), max(values.max(), 0.0)
    if not fitted.classes:
        caption = f"Bars show the value, from {number_text(low, 4)} to {number_text(high, 4)}."
    elif (event := event_of(fitted)) is None:
        high, caption = 1.0, "Bars show the share of the predicted class."
    else:
        name = class_phrase(class_texts(fitted)[event]) + qualifier_of(fitted)
        caption = f"A full bar is {percent_text(high or 1.0)} {name}."
    ends = np.column_stack([values.clip(max=0), values.clip(min=0)])
    return Gauge((ends / 2 - low / 2) / (high / 2 - low / 2 or 1.0), caption)  # halves stay finite


def basis_notes(fitted: FittedModel) -> list[str]:
    """Sentences on how the numbers shown stand to the training rows."""
    notes = []
    if fitted.classes and fitted.adjustments and not qualifier_of(fitted):
        adjusted = " and ".join(fitted.adjustments)
        notes.append(f"Shares count each training row once. The predictions are {adjusted}.")
    elif fitted.classes and "weighted" in fitted.adjustments:
        notes.append("Weighted shares are shares of the weight, not of the rows.")
    if qualifier_of(fitted) and "shrunk" in fitted.adjustments:
        notes.append("Shrunk values are drawn towards those of the nodes above them.")
    if fitted.tree.costs is not None:
        notes.append("A leaf predicts the class of least cost, which need not be the likeliest.")
    notes += constraint_notes(fitted)
    if fitted.transformers:
        notes.append("Columns are as the earlier steps of the pipeline hand them to the tree.")
    return notes


def constraint_notes(fitted: FittedModel) -> list[str]:
    """What `monotonic_cst` promises, of the class whose rate is shown."""
    if "constrained" not in fitted.adjustments:
        return []
    signs, event = fitted.estimator.monotonic_cst, event_of(fitted)
    signs = signs_by_position(signs, fitted.schema) if isinstance(signs, Mapping) else list(signs)
    rising: list[str] = []
    falling: list[str] = []
    for feature in np.flatnonzero(signs).tolist():
        rises = (signs[feature] > 0) != (event == 0)  # the signs are those of the second class
        (rising if rises else falling).append(feature_name(fitted.shown_schema, feature))
    return trend_notes(None if event is None else class_texts(fitted)[event], rising, falling)


def trend_notes(event: str | None, rising: list[str], falling: list[str]) -> list[str]:
    """That the prediction, or the rate of the class `event`, moves one way with these columns."""
    subject = "prediction" if event is None else f"predicted rate of {class_phrase(event)}"
    return [
        f"The {subject} can only {trend} with greater {', '.join(map(one_line, names))}."
        for trend, names in (("rise", rising), ("fall", falling))
        if names
    ]


def class_phrase(name: str) -> str:
    """A class's name as it reads after a percentage."""
    return name if name[0].isalpha() else f"class {name}"


def _share_texts(fitted: FittedModel, nodes: np.ndarray) -> list[list[str]]:
    outputs, qualifier = [], qualifier_of(fitted)
    for output, codes in enumerate(shown_classes(fitted, nodes)):
        phrases = [class_phrase(name) + qualifier for name in class_texts(fitted, output)]
        percents = percent_texts(shown_value(fitted)[nodes, output, codes])
        pairs = zip(percents, codes.tolist(), strict=True)
        outputs.append([f"{percent} {phrases[code]}" for percent, code in pairs])
    return outputs


def _value_texts(fitted: FittedModel, nodes: np.ndarray, detail: Detail) -> list[str]:
    texts = _joined([detail.spell(values) for values in fitted.tree.value[nodes, :, 0].T])
    return [text + qualifier for text in texts] if (qualifier := qualifier_of(fitted)) else texts


def _joined(parts: list[list[str]]) -> list[str]:
    """For each node, its parts with commas between them."""
    return parts[0] if len(parts) == 1 else list(map(", ".join, zip(*parts, strict=True)))
