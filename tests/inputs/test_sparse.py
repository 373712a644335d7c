"""Sparse input gives the dense result, without being made dense."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import cartcore
from cartcore import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    ModelTreeRegressor,
    PrunedTreeCV,
    RandomForestRegressor,
)
from cartcore.inputs.features import learn_features

rng = np.random.default_rng(0)
DENSE = rng.normal(size=(600, 8)) * (rng.random((600, 8)) < 0.3)
TARGET = DENSE.sum(axis=1)
GAPPY = np.where(DENSE > 1, np.nan, DENSE)
WHOLE = np.round(2 * DENSE)


def untidy(X):
    """Each value as two halves, in no order, among stored zeros; with 64-bit indices."""
    rows, columns = np.nonzero((X != 0) | (np.random.default_rng(1).random(X.shape) < 0.1))
    rows, columns = np.tile(rows, 2), np.tile(columns, 2)
    order = np.lexsort((np.random.default_rng(2).random(len(rows)), rows))
    bounds = np.append(0, np.bincount(rows, minlength=len(X)).cumsum())
    return sparse.csr_array((X[rows, columns][order] / 2, columns[order], bounds), X.shape)


@pytest.mark.parametrize("X", [DENSE, GAPPY, DENSE > 0, WHOLE.astype("i1"), DENSE.astype("f4")])
@pytest.mark.parametrize("form", ["csr_matrix", "csc_array", "coo_array", "lil_matrix"])
def test_every_format_gives_the_dense_tree(X, form):
    stored = getattr(sparse, form)(X)
    expected = DecisionTreeRegressor().fit(X, TARGET)
    model = DecisionTreeRegressor().fit(stored, TARGET)
    assert model.schema_ == expected.schema_
    assert_array_equal(model.tree_.threshold, expected.tree_.threshold)
    assert_array_equal(model.apply(stored), expected.apply(X))
    assert_array_equal(model.tree_.apply(stored), expected.apply(X))


@pytest.mark.parametrize(
    "make",
    [
        lambda: ModelTreeRegressor(max_depth=2),
        lambda: PrunedTreeCV(DecisionTreeRegressor(), cv=3),
        lambda: PrunedTreeCV(ModelTreeRegressor(max_depth=2), cv=3),
        lambda: RandomForestRegressor(30, oob_score=True, random_state=0),
        lambda: ExtraTreesRegressor(3, random_state=0),
    ],
)
def test_every_model_reads_an_untidy_matrix_and_leaves_it_alone(make):
    stored = untidy(GAPPY)
    for array in stored.data, stored.indices, stored.indptr:
        array.setflags(write=False)
    model, expected = make().fit(stored, TARGET), make().fit(GAPPY, TARGET)
    assert_allclose(model.predict(stored), expected.predict(GAPPY), rtol=0, atol=1e-14)
    assert_array_equal(model.apply(stored), expected.apply(GAPPY))
    assert getattr(model, "oob_score_", 0) == getattr(expected, "oob_score_", 0)
    assert_array_equal(stored.indices, untidy(GAPPY).indices)


def test_every_reader_takes_sparse_rows():
    stored, model = untidy(GAPPY), DecisionTreeRegressor(max_depth=5).fit(GAPPY, TARGET)
    for read in (
        lambda X: model.decision_path(X).toarray(),
        model.tree_.apply,
        lambda X: cartcore.shap_values(model, X),
        lambda X: cartcore.leaf_table(model, X, TARGET),
        lambda X: list(cartcore.alternatives(model, X, TARGET, node=1).values())[:2],
        lambda X: cartcore.best_split(X, TARGET, criterion="squared_error")[:4],
        lambda X: cartcore.split_profile(X[:, [0]], TARGET, criterion="squared_error"),
        lambda X: model.prune_reduced_error(X[:200], TARGET[200:400]).tree_.threshold,
    ):
        np.testing.assert_equal(read(stored), read(GAPPY))
    filled = np.nan_to_num(GAPPY)  # scikit-learn takes no gaps in a sparse matrix
    twins = [cartcore.to_sklearn(model, X) for X in (untidy(filled), filled)]
    np.testing.assert_equal(twins[0].tree_.threshold, twins[1].tree_.threshold)


@pytest.mark.parametrize(
    "X",
    [abs(WHOLE), WHOLE, np.where(WHOLE > 2, np.nan, WHOLE), np.where(WHOLE == 0, 9, WHOLE)],
    ids=["zero is first", "negative levels", "gaps", "no zero"],
)
def test_sparse_columns_may_be_categories(X):
    def fit(rows):
        return DecisionTreeRegressor(max_depth=6, categorical_features=[0, 3, 7]).fit(rows, TARGET)

    model, expected, new = fit(untidy(X)), fit(X), np.round(5 * DENSE)
    assert model.schema_ == expected.schema_
    assert_array_equal(model.tree_.levels, expected.tree_.levels)
    assert_array_equal(model.apply(untidy(new)), expected.apply(new))
    assert_allclose(model.predict(untidy(new)), expected.predict(new), rtol=0, atol=1e-14)


def test_categories_from_zero_up_store_nothing_more():
    stored = sparse.csr_array(abs(WHOLE))
    assert learn_features(stored, range(8))[0].nnz == stored.nnz


def test_faults_are_those_of_the_dense_table():
    model = DecisionTreeClassifier()
    with pytest.raises(ValueError, match="Column 0 of X"):
        model.fit(sparse.csr_array(np.array([[2**60], [2**60 + 1]])), [0, 1])
    with pytest.raises(ValueError, match="Complex"):
        model.fit(sparse.csr_array([[1j], [2]]), [0, 1])
    with pytest.raises(ValueError, match="2D"):
        model.fit(sparse.coo_array(np.ones(2)), [0, 1])
    with pytest.raises(ValueError, match="empty"):
        model.fit(sparse.csr_array((0, 2)), [])
    with pytest.raises(ValueError, match="malformed"):
        model.fit(sparse.csr_array(([1.0], [5], [0, 1, 1]), (2, 2)), [0, 1])
    model.fit(pd.DataFrame({"town": ["a", "b"]}), [0, 1])
    with pytest.warns(UserWarning, match="names"), pytest.raises(ValueError, match="held text"):
        model.predict(sparse.csr_array([[1.0]]))


@pytest.mark.parametrize(
    "model",
    [DecisionTreeRegressor(), ModelTreeRegressor(linear_features=[0]), ExtraTreesRegressor(2)],
)
def test_prediction_takes_memory_by_the_stored_values(model):
    n_rows, width = 2**15, 2**15
    y = np.arange(n_rows) % 3 == 0
    X = sparse.csr_array((np.ones(n_rows), y * (width - 1), np.arange(n_rows + 1)), (n_rows, width))
    model.fit(X[:60], y[:60])
    tracemalloc.start()
    predicted = model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(predicted, y, atol=1e-9)
    assert peak < 100 * X.nnz
