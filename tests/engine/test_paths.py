"""Problems that lead the search down each of its paths, and whose trees the oracle confirms.

In the checked build, each `took("...")` in the kernels reports to Python's audit hooks.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from cartcore._core.tuning import IS_CHECKED
from scipy import sparse

import cartcore
from comparing import (
    assert_every_gain_is_the_best,
    assert_matches_oracle,
    assert_same_splits,
    nodes_as_routed,
)
from problems import COLUMNS, CRITERIA, MOSTLY_ZERO, WEIGHTS, Problem, make_target

HITS = Counter()
if IS_CHECKED:
    sys.addaudithook(lambda event, names: event == "cartcore.path" and HITS.update(names))


def table(criterion, rows, columns, weights="none", n_classes=2, **params):
    rng = np.random.default_rng(rows)
    X = np.column_stack([column(rng, rows) for column in columns])
    y = make_target(rng, criterion, np.tanh(X[:, 0]) * np.sign(X[:, 1]), n_classes, rounded=False)
    return Problem(X, y, WEIGHTS[weights](rng, rows), {"criterion": criterion} | params)


def with_gaps(rng, n):
    return np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n))


def few_values(rng, n):
    return rng.integers(-1, 3, n) * 1.0


def confirm_dense():
    kinds = [*COLUMNS.values(), *MOSTLY_ZERO.values(), with_gaps]
    for criterion in CRITERIA:
        for weights, n_classes in ("none", 2), ("counts", 4), ("continuous", 3):
            assert_matches_oracle(table(criterion, 36, (kinds * 3)[:30], weights, n_classes))
            assert_matches_oracle(table(criterion, 300, kinds[:3], weights, n_classes, max_depth=2))
    plateau = table("absolute_error", 80, kinds[:2], max_depth=2)
    assert_matches_oracle(plateau._replace(y=np.arange(80) % 9 // 8 * 1.0))


def confirm_long():
    """Only a table that outgrows the cache is renumbered. Few values keep the oracle quick."""
    problem = table("squared_error", 60_000, [few_values] * 2 + [COLUMNS["constant"]] * 28)
    assert_matches_oracle(problem.with_params(max_depth=5))
    x = np.arange(9000.0) // 9  # y alternates within every bin, so no bound rules anything out
    params = {"criterion": "squared_error", "max_depth": 1, "min_samples_leaf": 2000}
    assert_matches_oracle(Problem(x[:, None], x % 2, None, params))
    x = np.arange(24_000.0) // 40  # with so many rows, the bins are worth slicing
    assert_matches_oracle(Problem(x[:, None], x % 2, None, params))


def confirm_sparse():
    for criterion in CRITERIA:
        problem = table(criterion, 60, [*MOSTLY_ZERO.values()] * 3, "counts")
        assert_matches_oracle(problem)
        assert_same_splits(problem._replace(X=sparse.csr_array(problem.X)).fit(), problem.fit())


def confirm_wide():
    """One feature is drawn of many, so sparse nodes share their ancestors' stored values."""
    problem = table("gini", 200, [*MOSTLY_ZERO.values()] * 8, max_features=1, random_state=0)
    assert_same_splits(problem._replace(X=sparse.csr_array(problem.X)).fit(), problem.fit())


def confirm_twigs():
    """Nodes that draw few features are grown as small subtrees from hundreds of rows down."""
    problem = table("squared_error", 300, [few_values, few_values, with_gaps, with_gaps])
    problem = problem.with_params(max_features=1, random_state=0)
    assert_same_splits(problem.fit("auto", 1, 2**30), problem.fit("auto", 1, 0))


def confirm_categories():
    def levels(count):
        return lambda rng, n: np.arange(n) % count * 1.0

    problem = table("gini", 60, [few_values, levels(6)], n_classes=4, categorical_features=[1])
    assert_every_gain_is_the_best(problem, [("auto", 1)])
    # Each level has one class, so some ordering of the levels holds the best subset.
    problem = table("gini", 52, [levels(13)] * 2, categorical_features=[0], max_depth=1)
    problem = problem._replace(X=problem.X[:, :1], y=problem.X[:, 0] % 3)
    assert_every_gain_is_the_best(problem, [("auto", 1)])


def confirm_draws():
    """Whatever is drawn, the split is the best of its feature, or a legal one if it is random."""
    columns = [COLUMNS["continuous"], few_values, with_gaps, lambda rng, n: np.arange(n) // 2 * 1.0]
    problem = table("squared_error", 60, columns, categorical_features=[3], random_state=0)
    for splitter, most_rows in ("best", 2**30), ("random", 2**30), ("random", 0):
        model = problem.with_params(max_features=1, splitter=splitter).fit("auto", 1, most_rows)
        numeric = problem._replace(params={"criterion": "squared_error"})
        for index, node in enumerate(nodes_as_routed(model, numeric.oracle())):
            assert model.tree_.n_node_samples[index] == len(node.rows)
            if splitter == "best" and 0 <= (feature := model.tree_.feature[index]) < 3:
                alone = numeric._replace(X=problem.X[:, [feature]]).oracle()
                assert alone.node(node.rows).cut.threshold == model.tree_.threshold[index]


def test_the_oracle_confirms_every_path():
    HITS.clear()
    for confirm in confirm_dense, confirm_long, confirm_sparse, confirm_categories:
        confirm()
    for confirm in confirm_draws, confirm_wide, confirm_twigs:
        confirm()
    if IS_CHECKED:
        kernels = Path(cartcore.__file__).parent.rglob("*.p[xy][dx]")
        sources = [path.read_text() for path in kernels]
        assert set(HITS) == set(re.findall(r'took\("(.+?)"\)', "".join(sources))) != set()
