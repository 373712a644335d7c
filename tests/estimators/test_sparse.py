"""Sparse input gives the dense result."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from cartcore import DecisionTreeRegressor
from cartcore.inputs.sparse import MAX_CELLS, dense_blocks, densify

rng = np.random.default_rng(0)
DENSE = rng.normal(size=(60, 8)) * (rng.random((60, 8)) < 0.3)
TARGET = DENSE.sum(axis=1)


@pytest.mark.parametrize("X", [DENSE, (DENSE > 0) * 1.0, np.where(DENSE > 1, np.nan, DENSE)])
@pytest.mark.parametrize("form", ["csr_matrix", "csc_array", "coo_array", "lil_matrix"])
def test_sparse_equals_dense(X, form):
    stored = getattr(sparse, form)(X)
    expected = DecisionTreeRegressor(max_depth=4).fit(X, TARGET)
    model = DecisionTreeRegressor(max_depth=4).fit(stored, TARGET)
    assert_array_equal(model.tree_.threshold, expected.tree_.threshold)
    assert_array_equal(model.predict(stored), expected.predict(X))
    assert_array_equal(stored.toarray(), X)


def test_repeated_entries_add_up_and_the_matrix_is_untouched():
    X = sparse.csr_array(([200.0, 1.0, 200.0], [1, 0, 1], [0, 3]), (1, 2))
    assert densify(X).tolist() == next(dense_blocks(X)).tolist() == [[1, 400]]
    assert (X.data.tolist(), X.indices.tolist()) == ([200, 1, 200], [1, 0, 1])


def test_a_matrix_too_large_to_fit_on_can_be_predicted():
    width = 2**14
    n_rows = MAX_CELLS // width + 1
    y = np.arange(n_rows) % 3 == 0
    X = sparse.csr_array((np.ones(n_rows), y * (width - 1), np.arange(n_rows + 1)), (n_rows, width))
    with pytest.raises(ValueError, match="limited to 268,435,456 cells"):
        DecisionTreeRegressor().fit(X, y)
    assert_array_equal(DecisionTreeRegressor().fit(X[:2], y[:2]).predict(X), y)
