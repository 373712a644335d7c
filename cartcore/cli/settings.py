"""From the flags of `fit` to an estimator. A flag that could have no effect is refused."""

import re
import sys
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow.compute as pc

import cartcore
from cartcore._criteria import CLASSIFICATION_CRITERIA, REGRESSION_CRITERIA
from cartcore.cli.datasets import Training
from cartcore.cli.flags import GROWTH_LIMITS, StatedCost
from cartcore.cli.matching import level_key
from cartcore.cli.messages import CommandError, listing, note
from cartcore.cli.tables import Table
from cartcore.cli.trends import monotonic_signs

TREES = {
    "classification": "DecisionTreeClassifier",
    "regression": "DecisionTreeRegressor",
    "linear": "ModelTreeRegressor",
}
FORESTS = {
    "tuned": "TunedForest",
    "random": "RandomForest",
    "extra": "ExtraTrees",
    "quantile": "QuantileForest",
}
GROWTH_FLAGS = (*GROWTH_LIMITS, "max_features", "categorical_split")


def forest_kind(flags: Namespace) -> str | None:
    """None is a single tree. A tuned forest chooses its own growth, so a limit asks for another."""
    if flags.forest or not flags.trees:
        return flags.forest
    return "random" if _given(flags, *GROWTH_FLAGS) else "tuned"


def pruning_method(flags: Namespace) -> str:
    """cv, none, or the name of a file."""
    return flags.prune or ("none" if forest_kind(flags) else "cv")


def check_flags(flags: Namespace) -> None:
    if kind := forest_kind(flags):
        _check_forest_flags(flags, kind)
    elif pruning_method(flags) != "cv":
        _refuse(flags, "needs --prune cv", "group", "risk", "shrinkage")
    if flags.task == "linear" or flags.risk == "error":
        _refuse(flags, "cannot go with --task linear or --risk error", "monotonic")
    if flags.task != "linear":
        _refuse(flags, "needs --task linear", "linear_features")
    elif flags.criterion not in (None, "squared_error"):
        raise CommandError("for --task linear, --criterion is squared_error")


def _check_forest_flags(flags: Namespace, kind: str) -> None:
    one_tree = "is for a single tree, and cannot go with --trees or --forest"
    _refuse(flags, one_tree, "rule", "risk", "shrinkage", "plot")
    if flags.task == "linear":
        raise CommandError(f"--task linear {one_tree}")
    if pruning_method(flags) != "none":
        raise CommandError(f"--prune {flags.prune} {one_tree}")
    if kind == "tuned":
        _refuse(flags, "is for other forests: a tuned one chooses its own growth", *GROWTH_FLAGS)
        return
    other = f"--forest {kind}" if flags.forest else _flag(next(iter(_given(flags, *GROWTH_FLAGS))))
    _refuse(flags, f"needs a tuned forest, which cannot go with {other}", "cost", "group")
    if not flags.forest:
        note(f"a tuned forest takes no {other}, so this is --forest random")


def _refuse(flags: Namespace, reason: str, *names: str) -> None:
    for name in names:
        if getattr(flags, name) not in (None, []):
            raise CommandError(f"{_flag(name)} {reason}")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def stated_task(flags: Namespace) -> str | None:
    """The task that the flags name or imply. None leaves it to the target."""
    if flags.criterion in CLASSIFICATION_CRITERIA or flags.task == "classification":
        if flags.criterion in REGRESSION_CRITERIA:
            raise CommandError(f"--criterion {flags.criterion} is for numbers, not for classes")
        if flags.task == "regression":
            raise CommandError(f"--criterion {flags.criterion} is for classes, not for numbers")
        _refuse(flags, "is for numbers, not for classes", "exposure")
        if flags.forest == "quantile":
            raise CommandError("--forest quantile is for numbers, not for classes")
        return "classification"
    needs_numbers = flags.criterion or flags.exposure or flags.forest == "quantile"
    return flags.task or ("regression" if needs_numbers else None)


def check_task(flags: Namespace, training: Training) -> None:
    if training.task != "classification":
        reason = f"is for classes, and {training.target!r} is taken for numbers; see --task"
        _refuse(flags, reason, "class_weight", "cost")
        if flags.risk == "error":
            raise CommandError(f"--risk error {reason}")


def criterion(flags: Namespace) -> str | None:
    """None is the estimator's default, and the only one that a model tree has."""
    if flags.task == "linear":
        return None
    return flags.criterion or ("poisson" if flags.exposure else None)


def _loss_parameters(flags: Namespace, training: Training) -> dict[str, Any]:
    """The parameters that say what a good prediction is, where they are not the defaults."""
    parameters = {
        "criterion": criterion(flags),
        "class_weight": flags.class_weight,
        "costs": _costs(flags.cost, training) if flags.cost else None,
    }
    return {name: value for name, value in parameters.items() if value is not None}


def make_guess(flags: Namespace, training: Training) -> Any:
    """A tree of the same loss that is shown no column, and so gives every row one answer."""
    kind = TREES["regression" if training.task == "linear" else training.task]
    sample = training.sample
    guess = getattr(cartcore, kind)(**_loss_parameters(flags, training))
    return guess.fit(np.zeros((len(sample.y), 1)), sample.y, sample.weights)


def make_estimator(flags: Namespace, training: Training, table: Table) -> Any:
    parameters = _loss_parameters(flags, training)
    parameters |= _given(flags, *GROWTH_FLAGS)
    parameters |= {"random_state": flags.seed, "n_jobs": flags.jobs}
    if flags.linear_features:
        parameters["linear_features"] = list(map(table.find, flags.linear_features))
    if flags.monotonic:
        guess = make_guess(flags, training)
        parameters["monotonic_cst"] = monotonic_signs(flags.monotonic, guess, training, table)
    progress = int(sys.stderr.isatty())
    if kind := forest_kind(flags):
        return _make_forest(kind, training.task, flags.trees, parameters | {"verbose": progress})
    tree = getattr(cartcore, TREES[training.task])(**parameters)
    if pruning_method(flags) != "cv":
        return tree.set_params(verbose=progress)
    return cartcore.PrunedTreeCV(
        tree,
        cv=_count_folds(flags, training),
        random_state=flags.seed,
        verbose=progress,
        **_given(flags, "rule", "risk", "shrinkage"),
    )


def _make_forest(kind: str, task: str, n_trees: int | None, parameters: dict[str, Any]) -> Any:
    name = FORESTS[kind] + ("Classifier" if task == "classification" else "Regressor")
    forest = getattr(cartcore, name)(**parameters)
    if kind != "tuned":
        forest.set_params(bootstrap=True, oob_score=True)
        if forest.class_weight:  # "balanced" draws a rare class so often that none is out of bag
            forest.set_params(class_weight="balanced_subsample")
    return forest.set_params(n_estimators=n_trees or forest.n_estimators)


def _given(flags: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(flags, name)) is not None}


def _count_folds(flags: Namespace, training: Training) -> int:
    groups = training.groups
    most = len(training.sample.y) if groups is None else pc.count_distinct(groups).as_py()
    if min(flags.folds, most) < 2:
        units = "different rows" if flags.group is None else f"groups in {flags.group!r}"
        raise CommandError(f"cross-validation needs two {units} and two --folds; pass --prune none")
    return min(flags.folds, most)


def _costs(stated: list[StatedCost], training: Training) -> dict[tuple[Any, Any], float]:
    classes = training.sample.y.unique().to_pylist()
    costs: dict[tuple[Any, Any], float] = {}
    for labels, cost in stated:
        # A label may hold colons of its own, as 09:30 does, so each colon is tried.
        pairs = [
            (true, predicted)
            for colon in re.finditer(":", labels)
            for true in _classes_spelled(labels[: colon.start()], classes)
            for predicted in _classes_spelled(labels[colon.end() :], classes)
        ]
        if len(pairs) != 1:
            raise CommandError(
                f"--cost {labels!r} does not name one pair of classes; "
                f"those of {training.target!r} are {listing(sorted(classes))}"
            )
        if costs.setdefault(pairs[0], cost) != cost:
            raise CommandError(f"--cost gives {labels!r} two costs")
    return costs


def _classes_spelled(text: str, classes: list[Any]) -> list[Any]:
    exact = [label for label in classes if str(label) == text]
    return exact or [label for label in classes if level_key(str(label)) == level_key(text)]
