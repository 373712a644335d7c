"""Why a forest gives one row its prediction: the row's SHAP values, in words."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cartcore.estimators.answers import Answers
from cartcore.estimators.fitted_forest import FittedForest
from cartcore.reading.one_row import Row, as_list, cell_text
from cartcore.reading.shap import attribute
from cartcore.reading.shares import class_texts
from cartcore.reading.summaries import class_phrase
from cartcore.tree.notation import count_text, number_text, one_line, percent_text

MOST_COLUMNS = 5  # that are named


class Account(NamedTuple):
    """How one output gets from the average row to this one.

    Attributes:
        label: The predicted class, whose probability the numbers are; None for regression.
        base: The forest's mean for the average training row.
        effects: What each column adds to that, by name, greatest in size first. A column that adds
            nothing is left out.
        calibration: What a tuned forest's last step adds to all that.
    """

    label: str | None
    base: float
    effects: dict[str, float]
    calibration: float


@dataclass(frozen=True, repr=False)
class Reasons:
    """Why a forest gives one row its prediction.

    Attributes:
        accounts: An `Account` for each output.
        values: The row's own values, by name.
        prediction: What `predict` gives for the row.
    """

    accounts: tuple[Account, ...]
    values: dict[str, Any]
    prediction: Any

    def __repr__(self) -> str:
        lines = [line for account in self.accounts for line in self._lines(account)]
        return "\n".join([*lines, f"-> {one_line(self.prediction)}"])

    def _lines(self, account: Account) -> list[str]:
        label, base, effects, calibration = account
        moves = [
            (f"{one_line(name)} = {cell_text(self.values[name])}", effect)
            for name, effect in effects.items()
        ]
        if others := moves[MOST_COLUMNS:]:
            total = sum(effect for _, effect in others)
            moves[MOST_COLUMNS:] = [
                (f"the sum of {count_text(len(others), 'other column')}", total)
            ]
        if calibration:
            moves.append(("calibration", calibration))
        return [
            f"the average row: {_level_text(base, label)}",
            *(f"{cause} {_move_text(effect, label)}" for cause, effect in moves),
            f"this row: {_level_text(base + sum(effects.values()) + calibration, label)}",
        ]


def _level_text(number: float, label: str | None) -> str:
    if label is None:
        return number_text(number)
    return f"{percent_text(round(number, 12))} {class_phrase(label)}"


def _move_text(effect: float, label: str | None) -> str:
    size = number_text(abs(effect) * (1 if label is None else 100), 3)
    return f"{'lowers' if effect < 0 else 'raises'} it by {size}{' points' * (label is not None)}"


def forest_reasons(fitted: FittedForest, row: Row) -> Reasons:
    [values], base = attribute(fitted, row.features)
    means = fitted.forest.average(row.features)
    [calibrations] = fitted.answer(Answers.shares, means) - means
    codes = fitted.answer(Answers.class_codes, means)[0] if fitted.classes else [0] * len(base)
    names, accounts = list(row.values), []
    for output, code in enumerate(codes):
        effects = values[:, output, code]
        order = np.argsort(-abs(effects), kind="stable")[: np.count_nonzero(effects)]
        named = {names[at]: float(effects[at]) for at in order}
        label = class_texts(fitted, output)[code] if fitted.classes else None
        slot = output, code
        accounts.append(Account(label, float(base[slot]), named, float(calibrations[slot])))
    [prediction] = as_list(fitted.answer(Answers.predictions, means))
    return Reasons(tuple(accounts), row.values, prediction)
