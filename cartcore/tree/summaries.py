"""What is said of a node: its prediction, its rows, and its rate or mean.

Each function gives one text per node, and works on all the nodes at once, for speed.
"""

from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np

from cartcore.tree.equation_text import equation_pieces
from cartcore.tree.notation import (
    DISPLAY_DIGITS,
    count_texts,
    number_text,
    number_texts,
    percent_text,
    percent_texts,
)
from cartcore.tree.subject import Subject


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


def check_count(name: str, count: object) -> None:
    if count is not None and not (isinstance(count, Integral) and int(count) >= 0):
        raise ValueError(f"{name} must be None or an integer >= 0, not {count!r}.")


def prediction_texts(subject: Subject, nodes: np.ndarray, detail: Detail) -> list[str]:
    """A class, a number or an equation."""
    tree = subject.tree
    if subject.classes:
        pairs = zip(subject.class_names, subject.predicted_codes(nodes), strict=True)
        return _joined([np.array(names, object)[codes].tolist() for names, codes in pairs])
    if tree.equations is None:
        return _value_texts(subject, nodes, detail)
    return [" ".join(equation_pieces(tree, subject.schema, at, detail.digits)) for at in nodes]


def summary_texts(
    subject: Subject, nodes: np.ndarray, has_prediction: np.ndarray, detail: Detail
) -> list[str]:
    """Such as `367 rows, 24.0% bad`. A mean is left out where the prediction gives it."""
    tree = subject.tree
    rows = tree.n_node_samples[nodes]
    if detail.proportion:
        sizes = [f"{share} of rows" for share in percent_texts(rows / tree.n_node_samples[0])]
    else:
        sizes = count_texts(rows, "row")
    parts = [[f"node {node}" for node in nodes.tolist()]] if detail.node_ids else []
    parts.append(sizes)
    if subject.classes:
        parts += _share_texts(subject, nodes)
    else:
        average = "median" if subject.criterion == "absolute_error" else "mean"
        lacking = np.flatnonzero(~has_prediction)
        values = _value_texts(subject, nodes[lacking], detail)
        for at, value in zip(lacking.tolist(), values, strict=True):
            sizes[at] = f"{sizes[at]}, {average} {value}"
    if detail.impurity:
        name = subject.criterion.replace("_", " ")
        impurities = number_texts(tree.impurity[nodes], 3, detail.decimals)
        parts.append([f"{name} {impurity}" for impurity in impurities])
    if detail.show_weights and subject.classes:
        weights = tree.value[nodes] * tree.weighted_n_node_samples[nodes, None, None]
        for output, labels in enumerate(subject.classes):
            by_class = [detail.spell(weights[:, output, code]) for code in range(len(labels))]
            parts.append([f"weights [{listed}]" for listed in _joined(by_class)])
    return _joined(parts)


def shown_classes(subject: Subject, nodes: np.ndarray) -> list[np.ndarray]:
    """Per output, the class whose share each node shows: the same one throughout if it has two."""
    events = [subject.event(output) for output in range(len(subject.classes))]
    predicted = subject.predicted_codes(nodes) if None in events else []
    return [
        predicted[output] if event is None else np.full(len(nodes), event)
        for output, event in enumerate(events)
    ]


class Gauge(NamedTuple):
    """A bar for each node, by which to compare them at a glance."""

    spans: np.ndarray  # (nodes, 2): where each bar starts and stops, on a track from 0 to 1
    caption: str


def gauge(subject: Subject, nodes: np.ndarray) -> Gauge | None:
    """Bars for the share or the value shown; None if there is no single number to show.

    The greatest fills the track, so that the rates of a rare event can be told apart.
    """
    if subject.tree.n_outputs > 1 or subject.tree.equations is not None:
        return None
    [codes] = shown_classes(subject, nodes) or [np.zeros(len(nodes), np.intp)]
    values = subject.shown_value[nodes, 0, codes]
    low, high = min(values.min(), 0.0), max(values.max(), 0.0)
    if not subject.classes:
        caption = f"Bars show the value, from {number_text(low, 4)} to {number_text(high, 4)}."
    elif (event := subject.event()) is None:
        high, caption = 1.0, "Bars show the share of the predicted class."
    else:
        name = class_phrase(subject.class_names[0][event]) + subject.qualifier
        caption = f"A full bar is {percent_text(high or 1.0)} {name}."
    ends = np.column_stack([values.clip(max=0), values.clip(min=0)])
    return Gauge((ends / 2 - low / 2) / (high / 2 - low / 2 or 1.0), caption)  # halves stay finite


def basis_notes(subject: Subject) -> list[str]:
    """Sentences on how the numbers shown stand to the training rows."""
    notes = []
    if subject.classes and subject.adjustments and not subject.qualifier:
        adjusted = " and ".join(subject.adjustments)
        notes.append(f"Shares count each training row once. The predictions are {adjusted}.")
    elif subject.classes and "weighted" in subject.adjustments:
        notes.append("Weighted shares are shares of the weight, not of the rows.")
    if subject.qualifier and "shrunk" in subject.adjustments:
        notes.append("Shrunk values are drawn towards those of the nodes above them.")
    if subject.tree.costs is not None:
        notes.append("A leaf predicts the class of least cost, which need not be the likeliest.")
    if subject.is_preprocessed:
        notes.append("Columns are as the earlier steps of the pipeline hand them to the tree.")
    return notes


def class_phrase(name: str) -> str:
    """A class's name as it reads after a percentage."""
    return name if name[0].isalpha() else f"class {name}"


def _share_texts(subject: Subject, nodes: np.ndarray) -> list[list[str]]:
    outputs, qualifier = [], subject.qualifier
    for output, codes in enumerate(shown_classes(subject, nodes)):
        phrases = [class_phrase(name) + qualifier for name in subject.class_names[output]]
        percents = percent_texts(subject.shown_value[nodes, output, codes])
        pairs = zip(percents, codes.tolist(), strict=True)
        outputs.append([f"{percent} {phrases[code]}" for percent, code in pairs])
    return outputs


def _value_texts(subject: Subject, nodes: np.ndarray, detail: Detail) -> list[str]:
    texts = _joined([detail.spell(values) for values in subject.tree.value[nodes, :, 0].T])
    return [text + qualifier for text in texts] if (qualifier := subject.qualifier) else texts


def _joined(parts: list[list[str]]) -> list[str]:
    """For each node, its parts with commas between them."""
    return parts[0] if len(parts) == 1 else list(map(", ".join, zip(*parts, strict=True)))
