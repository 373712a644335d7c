"""cartcore fit: grow a pruned tree or a forest, and say how well it predicts."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import cartcore
from cartcore.cli import scores, settings
from cartcore.cli.copies import keep_copies_together, without_copies
from cartcore.cli.counts import spell_out_counts
from cartcore.cli.datasets import Training, read_training
from cartcore.cli.forests import (
    Importances,
    describe_forest,
    is_forest,
    keep_importances,
    measure_importances,
)
from cartcore.cli.matching import read_held_out
from cartcore.cli.memory import remember, stated_dialect
from cartcore.cli.messages import note
from cartcore.cli.outputs import Picture, check_outputs
from cartcore.cli.report import describe_tree
from cartcore.cli.rows import Sample
from cartcore.cli.tables import Table
from cartcore.cli.weighing import Weighing
from cartcore.estimators.cross_validation import PrunedTreeCV, fit_and_keep_folds
from cartcore.estimators.tuned import BaseTunedForest
from cartcore.tree.schema import Column


def run(flags: Namespace) -> None:
    settings.check_flags(flags)
    task, dialect = settings.stated_task(flags), stated_dialect(flags)
    pruning_path = None if flags.prune in (None, "cv", "none") else Path(flags.prune)
    check_outputs([flags.output, flags.plot], filter(None, [flags.data, pruning_path, flags.test]))
    picture = Picture(flags.plot) if flags.plot else None

    table = Table(flags.data, dialect)
    training = _read_training(table, flags, task)
    pruning, testing = (
        Table(path, dialect, table.dialect) if path else None for path in (pruning_path, flags.test)
    )
    guess = settings.make_guess(flags, training)
    model = settings.make_estimator(flags, training, table)
    if is_forest(model):
        importances, error = _fit_forest(model, guess, training)
        lines = [describe_forest(model, importances), f"Out-of-bag error: {error}"]
    else:
        model, lines = _fit_tree(model, guess, training, pruning)
    if testing is not None:
        held_out = _read_held_out(testing, model, guess, training)
        lines.append(f"Test error on {testing.path}: {scores.score(model, guess, held_out)}")

    # Everything that can fail is done before any file is replaced.
    if picture:
        picture.draw(model)
    if flags.output:
        remember(model, table, training.target)
        if is_forest(model):
            keep_importances(model, importances)
        cartcore.save(model, flags.output)
    if picture:
        picture.write()
    print(*lines, sep="\n")


def _fit_tree(
    model: Any, guess: Any, training: Training, pruning: Table | None
) -> tuple[Any, list[str]]:
    """The model to keep, and the lines that describe it and give its error."""
    sample = training.sample
    if isinstance(model, PrunedTreeCV):
        folds = fit_and_keep_folds(model, *sample, training.groups)
        error = scores.score_folds(model, folds, guess, sample, training.groups)
        return model, [
            describe_tree(model, model.full_estimator_, training),
            f"Held-out error, {model.cv}-fold cross-validation: {error}",
        ]
    grown = model.fit(*sample)
    if pruning is None:
        heading = "Training error, not held out"
    else:
        heading = f"Error on {pruning.path}, which chose the size"
        sample = _read_held_out(pruning, grown, guess, training)
        model = grown.prune_reduced_error(*sample)
    error = scores.score(model, guess, sample)
    return model, [describe_tree(model, grown, training), f"{heading}: {error}"]


def _fit_forest(forest: Any, guess: Any, training: Training) -> tuple[Importances, str]:
    """Fit it, and give its importances and its out-of-bag error."""
    sample, groups, scored = training.sample, training.groups, forest
    if groups is None:
        forest.fit(*sample)
    elif isinstance(forest, BaseTunedForest):
        forest.fit(*sample, groups)
    else:  # the groups are of copies, which a plain forest cannot draw together
        if hasattr(forest, "predict_quantiles"):  # copies would narrow its intervals
            note("the forest learns from each copied row once")
        else:
            note("the scores are those of a second forest, which has each copied row once")
            scored = type(forest)(**forest.get_params())
            forest.set_params(oob_score=False).fit(*sample)
        sample = sample.take(groups.unique().to_numpy())
        scored.fit(*sample)
    return measure_importances(scored, *sample), scores.score_out_of_bag(scored, guess, sample)


def _read_training(table: Table, flags: Namespace, task: str | None) -> Training:
    training = read_training(
        table,
        flags.target,
        task,
        ignore=flags.ignore,
        categorical=flags.categorical,
        feature=flags.feature,
        weighing=Weighing(flags.weight, flags.exposure),
        group=flags.group,
    )
    settings.check_task(flags, training)
    scores.check_domain(table, training.target, training.sample.y, settings.criterion(flags))
    if flags.exposure:
        note(f"predictions are rates: {training.target!r} per unit of {flags.exposure!r}")
    training = spell_out_counts(training._replace(repeats=flags.repeats), table)
    holds_rows_out = settings.forest_kind(flags) or settings.pruning_method(flags) == "cv"
    if holds_rows_out and training.repeats != "apart":
        return keep_copies_together(training)
    return training


def _read_held_out(table: Table, model: Any, guess: Any, training: Training) -> Sample:
    target = training.target
    labels = tuple(model.classes_.tolist()) if hasattr(model, "classes_") else ()
    trained = Column(target, "category" if labels else "number", labels)
    sample = read_held_out(table, model.schema_, trained, training.weighing)
    scores.check_domain(table, table.find(target), sample.y, guess.criterion)
    if training.repeats == "apart":
        return sample
    return without_copies(sample, table.path, training, model)
