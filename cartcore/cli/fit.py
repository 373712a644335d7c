"""cartcore fit: grow a tree, prune it, and say how well it predicts."""

import math
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import cartcore
from cartcore._core.parameters import CLASSIFICATION_CRITERIA, REGRESSION_CRITERIA
from cartcore.cli.datasets import Training, read_training
from cartcore.cli.flags import GROWTH_LIMITS
from cartcore.cli.matching import read_held_out
from cartcore.cli.memory import remember, stated_dialect
from cartcore.cli.messages import CommandError
from cartcore.cli.outputs import Picture, check_outputs
from cartcore.cli.tables import Table
from cartcore.tree.notation import count_text, number_text
from cartcore.tree.schema import Column

ERROR_DIGITS = 4

# Per task: the estimator's name, and the criteria that it takes.
ESTIMATORS = {
    "classification": ("DecisionTreeClassifier", CLASSIFICATION_CRITERIA),
    "regression": ("DecisionTreeRegressor", REGRESSION_CRITERIA),
    "linear": ("ModelTreeRegressor", ("squared_error",)),
}


def run(flags: Namespace) -> None:
    dialect = stated_dialect(flags)
    pruning_path = None if flags.prune in ("cv", "none") else Path(flags.prune)
    check_outputs([flags.output, flags.plot], filter(None, [flags.data, pruning_path, flags.test]))
    picture = Picture(flags.plot) if flags.plot else None

    table = Table(flags.data, dialect)
    training = read_training(
        table, flags.target, flags.task, flags.ignore, flags.categorical, flags.feature
    )
    pruning, testing = (
        Table(path, dialect, table.dialect) if path else None for path in (pruning_path, flags.test)
    )
    model = _estimator(training, table, flags).fit(training.X, training.y)
    if flags.prune == "cv":
        errors = [_cross_validated_error(model)]
    elif pruning is not None:
        X, y = _held_out(pruning, model, training.target)
        model = model.prune_reduced_error(X, y)
        errors = [f"Error on {pruning.path}, which chose the size: {_error(model, X, y)}"]
    else:
        errors = [f"Training error, not held out: {_error(model, training.X, training.y)}"]
    if testing is not None:
        X, y = _held_out(testing, model, training.target)
        errors.append(f"Test error on {testing.path}: {_error(model, X, y)}")

    # Everything that can fail is done before any file is replaced.
    size = f"{count_text(model.get_n_leaves(), 'leaf')}, depth {model.get_depth()}"
    report = "\n".join([cartcore.export_text(model), "", size, *errors])
    if picture:
        picture.draw(model)
    if flags.output:
        if flags.prune == "cv":  # the unpruned tree would carry single training rows into the file
            model._state = model._state._replace(full_estimator_=None)
        remember(model, table, training.target)
        cartcore.save(model, flags.output)
    if picture:
        picture.write()
    print(report)


def _estimator(training: Training, table: Table, flags: Namespace) -> Any:
    name, criteria = ESTIMATORS[training.task]
    params = {key: value for key in GROWTH_LIMITS if (value := getattr(flags, key)) is not None}
    if flags.criterion not in (None, *criteria):
        raise CommandError(f"for --task {training.task}, --criterion is {' or '.join(criteria)}")
    if flags.criterion not in (None, criteria[0]):
        params["criterion"] = flags.criterion
    if flags.linear_features:
        if training.task != "linear":
            raise CommandError("--linear-features needs --task linear")
        params["linear_features"] = list(map(table.find, flags.linear_features))
    params["categorical_split"] = flags.categorical_split
    progress = int(sys.stderr.isatty())
    tree = getattr(cartcore, name)(**params, random_state=flags.seed, n_jobs=flags.jobs)
    if flags.prune != "cv":
        return tree.set_params(verbose=progress)
    folds = min(flags.folds, len(training.y))
    if folds < 2:
        raise CommandError("cross-validation needs two rows and two --folds; pass --prune none")
    return cartcore.PrunedTreeCV(
        tree,
        cv=folds,
        rule=flags.rule,
        risk="error" if training.task == "classification" else "impurity",
        random_state=flags.seed,
        verbose=progress,
    )


def _held_out(table: Table, model: Any, target: str) -> tuple[pa.Table, pa.ChunkedArray]:
    labels = tuple(model.classes_.tolist()) if hasattr(model, "classes_") else ()
    trained = Column(target, "category" if labels else "number", labels)
    return read_held_out(table, model.schema_, trained)


def _error(model: Any, X: pa.Table, y: pa.ChunkedArray) -> str:
    rows = count_text(len(y), "row")
    if hasattr(model, "classes_"):
        return f"{1 - model.score(X, y):.1%} misclassified of {rows}"
    rmse = np.hypot.reduce(model.predict(X) - y.to_numpy(), initial=0) / math.sqrt(len(y))
    return f"RMSE {number_text(float(rmse), ERROR_DIGITS)} over {rows}"


def _cross_validated_error(model: Any) -> str:
    table = model.cv_table_
    chosen = np.searchsorted(table["alpha"], model.alpha_)
    risk, error = float(table["cv_risk"][chosen]), float(table["cv_se"][chosen])
    if model.risk == "error":
        figure = f"{risk:.1%} misclassified (standard error {error:.1%})"
    elif (criterion := model.estimator.criterion) == "absolute_error":
        figure = f"mean absolute error {number_text(risk, ERROR_DIGITS)}"
    elif criterion == "poisson":  # the risk is half the deviance
        figure = f"mean deviance {number_text(2 * risk, ERROR_DIGITS)}"
    else:
        figure = f"RMSE {number_text(math.sqrt(risk), ERROR_DIGITS)}"
    return f"Held-out error, {model.cv}-fold cross-validation: {figure}"
