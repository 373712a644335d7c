"""How well a model predicts, in words, beside a guess: a one-leaf tree of the same loss."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cartcore._criteria import REGRESSION_CRITERIA
from cartcore.cli.cells import Cells
from cartcore.cli.rows import Sample
from cartcore.cli.tables import Table
from cartcore.estimators.cross_validation import PrunedTreeCV
from cartcore.estimators.unwrapping import unwrap
from cartcore.inputs.weights import relative
from cartcore.pruning.losses import row_losses
from cartcore.pruning.path_scores import PathScores
from cartcore.tree.decisions import choose_classes
from cartcore.tree.notation import count_text, number_text, percent_text

ERROR_DIGITS = 4
LOSS_NAMES = {
    "squared_error": "RMSE",
    "absolute_error": "mean absolute error",
}  # or else a deviance


def score(model: Any, guess: Any, sample: Sample) -> str:
    predict = model.predict_proba if unwrap(guess).classes else model.predict
    return _score_answers(predict(sample.X), guess, sample.y, sample.weights)


def score_out_of_bag(forest: Any, guess: Any, sample: Sample) -> str:
    answers = forest.oob_decision_function_ if unwrap(guess).classes else forest.oob_prediction_
    scored = ~np.isnan(answers.reshape(len(answers), -1)[:, 0])  # some tree did not draw the row
    if not scored.any():
        return "unknown, since every tree drew every row"
    if sample.weights is not None and math.isnan(forest.oob_score_):
        return (
            "unknown, since every tree drew the rows of most weight; pass --forest tuned or --test"
        )
    weights = None if sample.weights is None else sample.weights[scored]
    text = _score_answers(answers[scored], guess, sample.y.filter(scored), weights)
    if sample.weights is None or scored.all():
        return text
    # Rows are drawn by weight, so it is the heaviest that go unscored.
    unscored = percent_text(np.average(~scored, weights=relative(sample.weights)))
    return f"{text}; it omits {unscored} of the weight, which every tree drew"


def _score_answers(answers: np.ndarray, guess: Any, y: Cells, weights: np.ndarray | None) -> str:
    """`answers` are probabilities for classes, and predictions for numbers."""
    rows = count_text(len(y), "row" if weights is None else "weighted row")
    targets, weights = _encoded(guess, y, weights)
    if unwrap(guess).classes:
        losses = _costs(answers, guess, targets)
        extent = f"of {rows}" if guess.costs is None else f"over {rows}"
        error_text = _class_error(losses, guess, targets, weights, extent)
        return error_text + _auc_text(answers, targets, weights, [slice(None)])
    error, guessed = (
        _number_error(guess.criterion, targets, predicted, weights)
        for predicted in (answers, guess.tree_.value[0, 0, 0])
    )
    return _number_text(guess.criterion, error, guessed, f" over {rows}")


def score_folds(
    model: PrunedTreeCV, scores: PathScores, guess: Any, sample: Sample, groups: Cells | None
) -> str:
    chosen = int(np.searchsorted(model.cv_table_["alpha"], model.alpha_))
    targets, weights = _encoded(guess, sample.y, sample.weights)
    if not unwrap(guess).classes:
        risks = model.cv_table_["cv_risk"][[chosen, -1]].tolist()
        error, guessed = (_as_reported(guess.criterion, risk) for risk in risks)
        if model.tree_.equations is not None:  # its last tree is an equation, and no guess
            guessed = _number_error(guess.criterion, targets, guess.tree_.value[0, 0, 0], weights)
        return _number_text(guess.criterion, error, guessed)
    shares, folds = np.empty((len(targets), guess.n_classes_)), []
    for rows, held_out in scores.held_out_shares(chosen, model.shrinkage_):
        shares[rows] = held_out
        folds.append(rows)
    losses = _costs(shares, guess, targets)
    spread = _cost_text(_standard_error(losses, weights, groups), guess)
    error_text = _class_error(losses, guess, targets, weights, f"(standard error {spread})")
    return error_text + _auc_text(shares, targets, weights, folds)


def check_domain(table: Table, target: str, y: Cells, criterion: str | None) -> None:
    """Name the first target for which a deviance is not defined."""
    if criterion in REGRESSION_CRITERIA and criterion not in LOSS_NAMES:
        losses = _row_losses(criterion, np.sign(y.to_numpy()), 1.0)
        fault = f"the target is too low for the {criterion} criterion; mend it, or choose another"
        table.refuse(~np.isfinite(losses), target, fault)


def _encoded(guess: Any, y: Cells, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Numbers or class codes, -1 for a class that training never saw; and weights, by class too."""
    targets, weights = unwrap(guess).encode_targets(y, len(y), weights, guess.class_weight)
    weights = relative(weights)
    return targets[:, 0], np.ones(len(y)) if weights is None else weights


def _costs(shares: np.ndarray, guess: Any, codes: np.ndarray) -> np.ndarray:
    """What each row's predicted class costs: 1 for a mistake, unless --cost says otherwise."""
    costs = guess.tree_.costs
    predicted = choose_classes(shares[:, None], costs)[:, 0]
    if costs is None:
        return (predicted != codes).astype(float)
    return np.where(codes < 0, 1.0, costs[codes, predicted])


def _class_error(
    losses: np.ndarray, guess: Any, codes: np.ndarray, weights: np.ndarray, detail: str
) -> str:
    guess_losses = _costs(guess.tree_.value[0], guess, codes)
    error, guessed = (
        _cost_text(np.average(each, weights=weights), guess) for each in (losses, guess_losses)
    )
    figure = f"{error} misclassified" if guess.costs is None else f"mean cost {error}"
    balance = ", classes balanced" if guess.class_weight else ""
    return f"{figure} {detail}{balance}, against {guessed} by guessing"


def _cost_text(cost: float, guess: Any) -> str:
    return percent_text(cost) if guess.costs is None else number_text(cost, ERROR_DIGITS)


def _standard_error(losses: np.ndarray, weights: np.ndarray, groups: Cells | None) -> float:
    """That of the weighted mean, where the rows, or else the groups, are independent."""
    deviations = weights * (losses - np.average(losses, weights=weights))
    if groups is not None:
        deviations = np.bincount(pc.index_in(groups, groups.unique()).to_numpy(), deviations)
    return float(np.linalg.norm(deviations) / weights.sum())


def _auc_text(
    shares: np.ndarray, codes: np.ndarray, weights: np.ndarray, folds: Sequence[np.ndarray | slice]
) -> str:
    """The chance that a row of class 1 outranks a row of class 0, where a tie counts half.

    Only rows of one fold are compared, since the trees of two folds do not share a scale.
    """
    if shares.shape[1] != 2:
        return ""
    wins = pairs = 0.0
    for rows in folds:
        ranks = np.unique(shares[rows, 1], return_inverse=True)[1]
        zeros, ones = (np.bincount(ranks, weights[rows] * (codes[rows] == code)) for code in (0, 1))
        wins += ones @ (zeros.cumsum() - zeros / 2)
        pairs += ones.sum() * zeros.sum()
    return f"; AUC {wins / pairs:.3f}" if pairs else ""


def _number_error(criterion: str, y: np.ndarray, predicted: Any, weights: np.ndarray) -> float:
    shares = weights / weights.sum()
    if criterion == "squared_error":  # with no square that could overflow
        return float(np.hypot.reduce((y - predicted) * np.sqrt(shares), initial=0))
    return _as_reported(criterion, float(shares @ _row_losses(criterion, y, predicted)))


def _row_losses(criterion: str, y: np.ndarray, predicted: Any) -> np.ndarray:
    return row_losses(y.astype(float), np.full(len(y), predicted, float), criterion)


def _as_reported(criterion: str, mean_loss: float) -> float:
    if criterion == "squared_error":
        return math.sqrt(mean_loss)
    return mean_loss if criterion in LOSS_NAMES else 2 * mean_loss  # a loss is half the deviance


def _number_text(criterion: str, error: float, guessed: float, detail: str = "") -> str:
    figure = f"{LOSS_NAMES.get(criterion, 'mean deviance')} {number_text(error, ERROR_DIGITS)}"
    return f"{figure}{detail}, against {number_text(guessed, ERROR_DIGITS)} by guessing"
