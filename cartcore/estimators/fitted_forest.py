"""All that a forest learns, in one immutable record, and that record as versioned state."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from cartcore._data.rows import MAX_ROWS, Features
from cartcore.estimators.answers import Answers, Reader
from cartcore.estimators.base import BaseTree
from cartcore.estimators.fitted import FittedModel
from cartcore.tree import Tree, state
from cartcore.tree.forest import Forest
from cartcore.tree.forest_state import pack_trees, unpack_trees
from cartcore.tree.sampling import Sampling
from cartcore.tree.state import State, require, take_array

MAX_DRAWS = 2**31 - 1  # a row's count has 32 bits


class Batch(NamedTuple):
    """The trees that one call of `fit` added. A warm start or a tuned forest has several."""

    params: dict[str, Any]  # of each tree's estimator, apart from its random_state
    sampling: Sampling
    seeds: np.ndarray  # uint32, one per tree


class OutOfBag(NamedTuple):
    score: float
    # (rows, outputs, classes); NaN for a row that every tree drew. A file leaves them out.
    values: np.ndarray | None


class PackedModel(FittedModel):
    """One whose trees are packed. It answers without unpacking them."""

    @property
    def n_outputs(self) -> int:
        return self.forest.shape[0]

    @property
    def asked_features(self) -> set[int]:
        return set(self.forest.asked_features.tolist())

    def read(self, read: Reader, X: Features, n_jobs: int | None) -> np.ndarray:
        """What `read` gives for the mean value of each row. Leaves' numbers have no mean."""
        if read is Answers.numbers:
            return self.forest.apply(X, n_jobs)
        return self.answer(read, self.forest.average(X, n_jobs))

    def blank(self, read: Reader) -> np.ndarray:
        """What `self.read` would give for no rows."""
        if read is Answers.numbers:
            return np.empty((0, len(self.forest.trees)), np.intp)
        return self.answer(read, np.empty((0, *self.forest.shape)))

    def answer(self, read: Reader, means: np.ndarray) -> np.ndarray:
        return read(Answers(means, self.classes), np.arange(len(means)), None)


class FittedMember(PackedModel):
    """One tree of a forest. It keeps no unpacked arrays, or reading each tree would keep all."""

    @property
    def tree(self) -> Tree:
        return self.forest.trees[0]

    @property
    def answers(self) -> Answers:
        return Answers.of(self.tree, self.classes)

    def read(self, read: Reader, X: Features, n_jobs: int | None) -> np.ndarray:
        results = super().read(read, X, n_jobs)
        return results[:, 0] if read is Answers.numbers else results

    def blank(self, read: Reader) -> np.ndarray:
        return np.empty(0, np.intp) if read is Answers.numbers else super().blank(read)


@dataclass(frozen=True, eq=False)
class FittedForest(PackedModel):
    kind: type[BaseTree]  # of the trees' estimators
    batches: tuple[Batch, ...]
    out_of_bag: OutOfBag | None = None

    def origins(self) -> Iterator[tuple[Batch, int]]:
        """Each tree's batch and seed."""
        return ((batch, seed) for batch in self.batches for seed in batch.seeds.tolist())

    @cached_property
    def estimators(self) -> tuple[BaseTree, ...]:
        estimators = [self.kind(**b.params, random_state=seed) for b, seed in self.origins()]
        for at, estimator in enumerate(estimators):
            own = Forest(self.forest.trees[at : at + 1])
            estimator._state = FittedMember(own, self.schema, self.classes)
        return tuple(estimators)

    def for_file(self) -> Self:
        """The same model, with no array of an item per row, nor the levels of unasked columns."""
        return replace(
            super().for_file(),
            batches=tuple(b._replace(sampling=b.sampling.without_weights()) for b in self.batches),
            out_of_bag=self.out_of_bag and self.out_of_bag._replace(values=None),
        )

    def pack(self) -> State:
        samplings = list(dict.fromkeys(batch.sampling for batch in self.batches))
        return state.pack_labels(self.schema, self.classes) | {
            "trees": pack_trees(self.forest.packed),
            "samplings": list(map(_pack_sampling, samplings)),
            "batches": [
                batch._asdict() | {"sampling": samplings.index(batch.sampling)}
                for batch in self.batches
            ],
            "out_of_bag": self.out_of_bag and self.out_of_bag._asdict(),
        }


def unpack_forest(saved: State, kind: type[BaseTree], are_scaled: bool = False) -> FittedForest:
    """The record that was packed, or a ValueError that names the damaged part."""
    schema, classes = state.unpack_labels(saved)
    trees = unpack_trees(saved["trees"], schema, classes, are_scaled)
    samplings = list(map(_unpack_sampling, saved["samplings"]))
    batches = tuple(
        Batch(
            batch["params"],
            samplings[batch["sampling"]],
            take_array(batch, "seeds", np.uint32, None),
        )
        for batch in saved["batches"]
    )
    known = kind().get_params().keys() - {"random_state"}
    require(all(batch.params.keys() <= known for batch in batches), "parameters of the trees")
    require(sum(len(batch.seeds) for batch in batches) == len(trees), "seeds")

    out_of_bag = saved["out_of_bag"]
    if out_of_bag is not None:
        require(isinstance(out_of_bag["score"], float), "out-of-bag score")
        values = out_of_bag["values"]
        if values is not None:
            shape = batches[-1].sampling.n_rows, *trees[0].shape
            values = take_array(out_of_bag, "values", np.float64, *shape).copy()
        out_of_bag = OutOfBag(out_of_bag["score"], values)
    return FittedForest(Forest.of(trees), schema, classes, kind, batches, out_of_bag)


def _pack_sampling(sampling: Sampling) -> State:
    return {
        "n_rows": sampling.n_rows,
        "n_draws": sampling.n_draws,
        "is_weighted": sampling.lacks_weights or sampling.weights is not None,
        "weights": sampling.weights,
        "groups": sampling.groups,
    }


def _unpack_sampling(saved: State) -> Sampling:
    n_rows, n_draws, weights = saved["n_rows"], saved["n_draws"], saved["weights"]
    require(type(n_rows) is int and 1 <= n_rows <= MAX_ROWS, "number of rows")
    require(n_draws is None or (type(n_draws) is int and 1 <= n_draws <= MAX_DRAWS), "draws")
    if weights is not None:
        weights = take_array(saved, "weights", np.float64, n_rows)
        require(weights.min() >= 0 and 0 < weights.max() < np.inf, "weights")
    if (groups := saved.get("groups")) is not None:
        groups = take_array(saved, "groups", np.int32, n_rows)
        require(weights is None and groups.min() >= -1 and 0 <= groups.max() < n_rows, "groups")
    lacks_weights = bool(saved["is_weighted"]) and weights is None
    return Sampling(n_rows, n_draws, weights, lacks_weights, groups)
