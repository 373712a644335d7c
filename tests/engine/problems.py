"""Small random problems for Hypothesis, and the ways in which the engine can be made to fit one."""

import os
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import numpy as np
import pytest
from cartcore._core.tuning import IS_CHECKED
from hypothesis import settings
from hypothesis import strategies as st

import cartcore
from cartcore._criteria import CRITERIA as DEFINED
from cartcore._grow import builder, preparation
from oracle import CLASS_CRITERIA, Oracle

# Every criterion that is defined, so that a new one meets the oracle without being listed.
CRITERIA = sorted(DEFINED.keys() - {"log_loss"})
ADDITIVE_CRITERIA = [name for name in CRITERIA if DEFINED[name].has_histograms]
# The search, the threads, and the rows up to which a node need not be screened: so every node is
# screened, or the screen hands over to the rows on the way down, or the bins are only counted.
# A small subtree may have no more rows either, so a limit of 0 keeps to the general searches.
WAYS = [("sorted", 1, 0), ("sorted", 3, 0), ("auto", 1, 0), ("auto", 3, 12), ("auto", 1, 2**30)]

COLUMNS = {
    "continuous": lambda rng, n: rng.normal(size=n),
    "few values": lambda rng, n: rng.integers(-2, 3, n) * 1.0,
    "binary": lambda rng, n: rng.integers(0, 2, n) * 1.0,
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "ascending": lambda rng, n: np.arange(n) * 1.0,
    "constant": lambda rng, n: np.full(n, 4.0),
}
FEW_VALUED = {name: COLUMNS[name] for name in ["few values", "binary", "constant"]} | {
    "dozens of values": lambda rng, n: rng.binomial(200, 0.5, n) / 7,
}
MOSTLY_ZERO = {
    "both signs": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.3),
    "negative": lambda rng, n: -rng.integers(1, 4, n) * (rng.random(n) < 0.4) * 1.0,
    "flag": lambda rng, n: (rng.random(n) < 0.1) * 1.0,
    "empty": lambda rng, n: np.zeros(n),
    "full": COLUMNS["continuous"],
}
WEIGHTS = {
    "none": lambda rng, n: None,
    "counts": lambda rng, n: np.r_[1.0, rng.integers(0, 4, n - 1)],
    "tenths": lambda rng, n: rng.integers(1, 4, n) / 10,
    "continuous": lambda rng, n: rng.lognormal(size=n),
}
LIMITS = {
    "max_depth": st.integers(1, 5),
    "min_samples_split": st.integers(2, 10),
    "min_samples_leaf": st.integers(1, 6),
    "min_weight_fraction_leaf": st.sampled_from([0.05, 0.1, 0.25, 0.5]),
    "min_impurity_decrease": st.sampled_from([0.00137, 0.0137]),
}


# The recheck takes memory of its own, and minutes on a large table.
unchecked_only = pytest.mark.skipif(IS_CHECKED, reason="needs the ordinary build")


def examples(count):
    """The same examples on every run."""
    count *= int(os.environ.get("EXAMPLES_FACTOR", 1))
    return settings(max_examples=count, derandomize=True, database=None, deadline=None)


@contextmanager
def as_if_large(max_sorted_rows=0):
    """Small tables get bins and threads too, and the memory limit of a mapped file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preparation, "MIN_BINNED_ROWS", 0)
        patch.setattr(preparation, "CELLS_PER_STORED_VALUE", 0)  # a sparse matrix stays sparse
        patch.setattr(preparation, "ROWS_PER_SAMPLED_ROW", 1 if max_sorted_rows else 16)
        patch.setattr(builder, "MIN_SHARED_WORK", 0)
        patch.setattr(builder, "max_sorted_rows", lambda *_: max_sorted_rows)
        yield


def refit_as_in_a_forest(tree, X, y, weights, **params):
    """A single fit with the settings of one of a forest's trees. Its seed orders the ties too."""
    grow = builder.grow

    def grow_shuffled(data, growth, *arguments):
        return grow(data, growth._replace(shuffles_ties=True, seed=tree.random_state), *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builder, "grow", grow_shuffled)
        return type(tree)(**tree.get_params() | params).fit(X, y, weights)


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    params: dict

    def with_params(self, **params):
        return self._replace(params=self.params | params)

    def take(self, rows):
        weights = None if self.weights is None else self.weights[rows]
        return Problem(self.X[rows], self.y[rows], weights, self.params)

    def oracle(self):
        return Oracle(self.X, self.y, self.weights, **self.params)

    def estimator(self, library=cartcore, **params):
        if self.params["criterion"] in CLASS_CRITERIA:
            return library.DecisionTreeClassifier(**self.params, **params)
        return library.DecisionTreeRegressor(**self.params, **params)

    def fit(self, search="sorted", n_jobs=1, max_sorted_rows=0, *, force=True):
        """A fitted estimator. `force` bins and uses threads however small the problem is."""
        with as_if_large(max_sorted_rows) if force else nullcontext():
            model = self.estimator(search=search, n_jobs=n_jobs)
            return model.fit(self.X, self.y, sample_weight=self.weights)

    def fit_every_way(self):
        return [self.fit(*way) for way in WAYS]


def make_target(rng, criterion, signal, n_classes, rounded):
    """A noisy function of `signal`. Rounding makes gains tie."""
    y = signal + rng.normal(size=len(signal))
    if criterion in CLASS_CRITERIA:
        return np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    if criterion == "poisson":
        y = np.r_[1.0, np.maximum(y[1:], 0)]  # many zeros, but never only zeros
    if criterion == "gamma":
        return np.exp(np.round(y) if rounded else y)
    return np.round(y) if rounded else y


@st.composite
def problems(
    draw, criterion, *, max_rows=40, outputs=1, max_classes=5, limits=LIMITS, columns=COLUMNS
):
    """Up to 30 columns with ties, twins and gaps; weights with zeros; any mix of the limits."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = int(rng.integers(2, max_rows + 1))
    kinds = draw(st.lists(st.sampled_from(list(columns)), min_size=1, max_size=4))
    if rng.random() < 0.15:  # wide enough for the shortcuts that skip features
        kinds = [*rng.choice(list(columns), rng.integers(5, 26)), *kinds]
    X = np.column_stack([columns[kind](rng, n) for kind in kinds])
    signal = np.tanh(X[:, -1])
    X[rng.random(X.shape) < rng.choice([0, 0, 0.2, 0.7], len(kinds))] = np.nan
    if twin := draw(st.sampled_from([0, 1, -1])):
        X = np.column_stack([X, twin * X[:, -1]])
    rounded = draw(st.booleans())
    n_classes = rng.integers(2, max_classes + 1, outputs)
    y = np.column_stack([make_target(rng, criterion, signal, k, rounded) for k in n_classes])
    return Problem(
        X.astype(draw(st.sampled_from([np.float64, np.float32]))),
        y[:, 0] if outputs == 1 else y,
        WEIGHTS[draw(st.sampled_from(list(WEIGHTS)))](rng, n),
        {"criterion": criterion} | draw(some_of(limits)),
    )


@st.composite
def problems_with_any_option(draw, criterion, **options):
    """With categories, random choices and constraints too, for comparing two ways of fitting."""
    problem = draw(problems(criterion, **options))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, signs = len(problem.y), rng.integers(-1, 2, problem.X.shape[1]).tolist()
    params = {"random_state": 0}
    if rng.random() < 0.4:
        codes = rng.integers(0, rng.choice([3, 6, 20]), n) * (rng.random(n) < 0.6) * 1.0
        codes[1:][rng.random(n - 1) < rng.choice([0, 0.2])] = np.nan
        problem = problem._replace(X=np.column_stack([problem.X, codes]))
        params["categorical_features"] = [len(signs)]
        params["categorical_split"] = str(rng.choice(["auto", "subset", "one_vs_rest"]))
        signs.append(0)
    choices = {"max_features": 1, "splitter": "random", "max_leaf_nodes": 9}
    if problem.y.ndim == 1 and (criterion not in CLASS_CRITERIA or len(set(problem.y)) == 2):
        choices["monotonic_cst"] = signs
    params |= {name: value for name, value in choices.items() if rng.random() < 0.25}
    return problem.with_params(**params)


@st.composite
def some_of(draw, options):
    """At most two, since many limits together leave little of a tree."""
    names = draw(st.lists(st.sampled_from(list(options)), max_size=2)) if options else []
    return {name: draw(options[name]) for name in names}
