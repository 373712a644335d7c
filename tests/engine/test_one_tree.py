"""The tree depends on the data alone: not on how it is stored, ordered, counted or measured."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cartcore._grow import builder
from comparing import assert_same_bits, assert_same_splits
from problems import (
    CRITERIA,
    LIMITS,
    WAYS,
    WEIGHTS,
    Problem,
    examples,
    make_target,
    problems,
    unchecked_only,
)

ways = st.sampled_from(WAYS)
unitless_limits = {name: LIMITS[name] for name in LIMITS if name != "min_impurity_decrease"}


def any_problem(**options):
    return st.sampled_from(CRITERIA).flatmap(lambda name: problems(name, max_rows=300, **options))


def large_problem(criterion, rows=20_000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 6))
    y = make_target(rng, criterion, X[:, 0] * X[:, 1] + X[:, 2], 3, rounded=False)
    X[rng.random(rows) < 0.1, 2] = np.nan
    return Problem(X, y, rng.lognormal(size=rows), {"criterion": criterion})


@examples(40)
@given(any_problem(), st.sampled_from(["sorted", "auto"]), st.integers(2, 5))
def test_any_number_of_threads_gives_the_same_bits(problem, search, n_jobs):
    assert_same_bits(problem.fit(search, n_jobs), problem.fit(search, 1))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("search", ["sorted", "auto"])
@unchecked_only
def test_threads_give_the_same_bits_on_a_large_table(criterion, search):
    problem = large_problem(criterion, 100_000).with_params(min_samples_leaf=20)
    assert_same_bits(problem.fit(search, 3, force=False), problem.fit(search, 1, force=False))


@pytest.mark.parametrize("categorical", [None, [3]])
@unchecked_only
def test_threads_that_write_out_large_subtrees_give_the_same_bits(categorical):
    problem = large_problem("squared_error", 40_000).with_params(categorical_features=categorical)
    problem.X[:, 3] = np.arange(40_000) % 9
    assert_same_bits(problem.fit("auto", 2, 2**30), problem.fit("auto", 1, 2**30))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("weights", ["none", "counts", "continuous"])
@unchecked_only
def test_blocks_of_rows_give_the_same_bits_on_any_threads(criterion, weights):
    rng, rows = np.random.default_rng(1), 110_000
    problem = large_problem(criterion, rows)._replace(weights=WEIGHTS[weights](rng, rows))
    problem.X[:, 1], problem.X[:, 3] = problem.X[:, 1].round(), rng.integers(0, 9, rows)
    depth = 1 if criterion == "absolute_error" else 4
    problem = problem.with_params(max_depth=depth, categorical_features=[3])
    expected = problem.fit("auto", 1, force=False)
    for n_jobs in 2, 16:
        assert_same_bits(problem.fit("auto", n_jobs, force=False), expected)


@examples(40)
@given(any_problem(), ways)
def test_row_order_is_irrelevant(problem, way):
    shuffled = problem.take(np.random.default_rng(0).permutation(len(problem.y)))
    assert_same_splits(shuffled.fit(*way), problem.fit(*way))


LAYOUTS = {
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "byte-swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned": lambda X: np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_memory_layout_is_irrelevant(layout, dtype):
    problem = large_problem("squared_error", 1500)
    X = problem.X.astype(dtype)
    expected = problem._replace(X=X).fit()
    for model in problem._replace(X=LAYOUTS[layout](X)).fit_every_way():
        assert_same_splits(model, expected)
        assert (model.apply(LAYOUTS[layout](X)) == expected.apply(X)).all()


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4"])
def test_the_type_that_holds_the_values_is_irrelevant(dtype):
    problem = large_problem("gini", 1500)
    X = (np.nan_to_num(problem.X) * 25).astype(int)
    X = (np.abs(X) * 2 if dtype.startswith("u") else X).astype(dtype)
    expected = problem._replace(X=X.astype(float)).fit()
    for model in problem._replace(X=X).fit_every_way():
        assert_same_splits(model, expected)
        assert (model.apply(X) == expected.apply(X.astype(float))).all()


@examples(40)
@given(any_problem(), ways, st.sampled_from([-900, -60, 60, 900]))
def test_weights_have_no_unit(problem, way, exponent):
    weights = np.ones(len(problem.y)) if problem.weights is None else problem.weights
    scaled = problem._replace(weights=weights * 2.0**exponent)
    assert_same_splits(scaled.fit(*way), problem.fit(*way))


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
@examples(30)
@given(st.data(), ways, st.sampled_from([0, 1e7, -1e12]), st.sampled_from([-900, -60, 0, 900]))
def test_targets_have_no_unit_or_origin(criterion, data, way, shift, exponent):
    problem = data.draw(problems(criterion, max_rows=300, limits=unitless_limits))
    y = np.round(problem.y * 64) / 64  # so that the shift is exact
    moved = problem._replace(y=(y + shift) * 2.0**exponent)
    assert_same_splits(moved.fit(*way), problem._replace(y=y).fit(*way))


@pytest.mark.parametrize("outlier", [1e12, 1e200])
def test_an_outlier_costs_the_other_rows_no_precision(outlier):
    problem = large_problem("squared_error", 3000).with_params(max_depth=6)
    expected = problem.fit().tree_
    X = np.vstack([np.full(6, -9.0), problem.X])
    spiked = Problem(X, np.r_[outlier, problem.y], np.r_[1, problem.weights], problem.params)
    for model in spiked.with_params(max_depth=7).fit_every_way():
        np.testing.assert_array_equal(model.tree_.threshold[2:], expected.threshold)
        np.testing.assert_allclose(model.tree_.value[2:], expected.value, rtol=1e-9)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("common", [0, 1])
def test_mirrored_columns_tie_at_the_very_end_of_a_million_rows(criterion, common):
    """Rounding that leans one way adds up along a column, so it would favour one of its ends."""
    x = np.arange(1_000_003.0)
    y = np.where(x < 3, 1 - common, common)
    for X in np.c_[x, -x], np.c_[-x, x]:
        problem = Problem(X, y, None, {"criterion": criterion, "max_depth": 1})
        for search in "sorted", "auto":
            tree = problem.fit(search).tree_
            assert (tree.feature[0], abs(tree.threshold[0])) == (0, 2.5)
            assert tree.gain_share[0] == pytest.approx(1, rel=1e-13, abs=0)


@unchecked_only
def test_a_mapped_file_gives_the_same_bits_on_any_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(builder, "MIN_SORTED_MAPPED_ROWS", 16)
    rng = np.random.default_rng(0)
    np.save(tmp_path / "X.npy", rng.normal(size=(150_000, 2)))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    problem = Problem(X, rng.normal(size=len(X)), None, {"criterion": "squared_error"})
    one, four = (problem.with_params(max_depth=9).fit("auto", n, force=False) for n in (1, 4))
    assert_same_bits(four, one)
