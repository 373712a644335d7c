"""All that a tuned forest learns: a forest, the link that follows its mean, and what was chosen."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cartcore.estimators.answers import Answers, Reader
from cartcore.estimators.base import BaseTree
from cartcore.estimators.fitted_forest import FittedForest, unpack_forest
from cartcore.tree.state import Classes, State, require, take_array
from cartcore.tuning.links import Calibration, Floor, Link


@dataclass(frozen=True, eq=False)
class FittedTunedForest(FittedForest):
    """It predicts link(the plain mean of the trees). A tree's own value may be any number."""

    link: Link = None
    costs: np.ndarray | None = None  # (true class, predicted class), applied after the link
    tuning: dict[str, Any] = field(default_factory=dict)  # for people: no prediction reads it

    def answer(self, read: Reader, means: np.ndarray) -> np.ndarray:
        values = self.link(means) if self.link else means
        return read(Answers(values, self.classes, costs=self.costs), np.arange(len(means)), None)

    def pack(self) -> State:
        link = self.link and self.link._asdict()
        return super().pack() | {"link": link, "costs": self.costs, "tuning": self.tuning}


def unpack_tuned_forest(saved: State, kind: type[BaseTree]) -> FittedTunedForest:
    """The record that was packed, or a ValueError that names the damaged part."""
    fitted, costs = unpack_forest(saved, kind, are_scaled=True), saved["costs"]
    require(fitted.n_outputs == 1 and fitted.out_of_bag, "tuned forest")
    require(isinstance(saved["tuning"], dict), "tuning")
    if costs is not None:
        costs = take_array(saved, "costs", np.float64, *[len(fitted.classes[0])] * 2)
        require(costs.min() >= 0 and costs.max() < math.inf, "costs")
    link = _unpack_link(saved["link"], fitted.classes)
    return FittedTunedForest(
        **fitted.__getstate__(), link=link, costs=costs, tuning=saved["tuning"]
    )


def _unpack_link(saved: State, classes: Classes) -> Link:
    if saved is None and not classes:
        return None
    link: Link
    if classes:
        arrays = (
            take_array(saved, name, np.float64, len(classes[0])) for name in ("factors", "floors")
        )
        link = Calibration(float(saved["power"]), *arrays)
    else:
        link = Floor(float(saved["least"]))
    numbers = np.hstack(link)
    require(numbers.min() > 0 and numbers.max() < math.inf, "link")
    return link
