"""What a dataset is worth preparing for the fits to come: bins, ranks, and which rows repeat."""

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._core.pool import ThreadPool
from cartcore._core.tuning import (
    CELLS_PER_STORED_VALUE,
    MAX_RANKED_ROWS,
    MIN_BINNED_FOREST_ROWS,
    MIN_BINNED_ROWS,
    MIN_FITS_TO_RANK,
    READ_BLOCK,
    ROWS_PER_SAMPLED_ROW,
)
from cartcore._criteria import CRITERIA
from cartcore._criteria.criterion import Definition
from cartcore._criteria.linear import LEAST_SQUARES
from cartcore._data.binning import bin_values, fit_mappers
from cartcore._data.dataset import Dataset
from cartcore._data.repeats import find_representatives
from cartcore._data.rows import Binning, Data, Sparse, as_dense, count_features, is_sparse
from cartcore._data.slices import slice_bits_for, slice_values


def criterion_of(growth: GrowthParameters) -> Definition:
    return CRITERIA[growth.criterion] if growth.terms is None else LEAST_SQUARES


def with_dataset(data: Data, growth: GrowthParameters, pool: ThreadPool, n_fits: int) -> Data:
    if data.dataset is not None:
        return data
    if is_sparse(data.X) and _is_nearly_dense(data.X):
        data = data._replace(X=as_dense(data.X))
    if is_sparse(data.X):
        rows: Sparse = data.X
        columns = rows.tocsc(copy=True)
        columns.eliminate_zeros()
        return data._replace(dataset=Dataset.from_sparse(columns, data.n_levels, pool))

    dataset = Dataset(data.X, data.n_levels)
    binning = _bin(dataset, data, growth, pool, n_fits)
    if binning is None:
        return data._replace(dataset=dataset)
    dataset.adopt(binning)
    sorts_at_each_node = growth.max_features is not None and not growth.random_cuts
    if sorts_at_each_node and n_fits >= MIN_FITS_TO_RANK and len(data.y) < MAX_RANKED_ROWS:
        dataset.rank(pool)
    elif sorts_at_each_node and n_fits > 1 and len(data.y) >= MAX_RANKED_ROWS:
        # Every tree will draw weak features somewhere, so all share one set of slices.
        dataset.adopt(slice_values(dataset, pool, slice_bits_for(len(data.y))))
    representatives = None
    if data.y.shape[1] == 1:
        representatives = find_representatives(dataset, data.y, n_fits > 1)
    return data._replace(dataset=dataset, representatives=representatives)


def _is_nearly_dense(X: Sparse) -> bool:
    n_rows, n_features = X.shape
    has_few_zeros = n_rows * n_features <= CELLS_PER_STORED_VALUE * X.nnz
    return has_few_zeros and n_rows >= MIN_BINNED_ROWS


def _bin(
    dataset: Dataset, data: Data, growth: GrowthParameters, pool: ThreadPool, n_fits: int
) -> Binning | None:
    """None if the fits would gain less from bins than it takes to make them."""
    n_rows, n_features = len(data.y), count_features(data.X)
    is_forest = n_fits >= MIN_FITS_TO_RANK and growth.max_features is not None
    if n_rows < (MIN_BINNED_FOREST_ROWS if is_forest else MIN_BINNED_ROWS):
        return None
    if not (growth.screen and criterion_of(growth).has_histograms):
        return None
    depth = min(growth.max_depth or n_rows, n_rows.bit_length())
    if 4 * n_fits * depth * (growth.max_features or n_features) < n_features:
        return None  # most values will never be read
    if isinstance(data.X, np.ndarray) and data.X.dtype in ("u1", "?"):
        return _bytes_as_bins(data.X.view(np.uint8))

    n_sample = n_rows * min(n_fits, ROWS_PER_SAMPLED_ROW) // ROWS_PER_SAMPLED_ROW + 1
    mappers, n_few_valued = fit_mappers(dataset, pool, n_sample)
    is_screened = not growth.random_cuts and (is_forest or n_rows >= 2 * MIN_BINNED_ROWS)
    if not is_screened and (n_few_valued == 0 if is_forest else 2 * n_few_valued < n_features):
        return None  # the bins would serve only to count the few-valued features
    return bin_values(dataset, mappers, pool)


def _bytes_as_bins(X: np.ndarray) -> Binning:
    """Each value is its own bin, so the matrix is at most transposed."""
    sizes = X.max(axis=0).astype(np.intp) + 2  # with the bin for missing values
    offsets = np.append(0, sizes.cumsum())
    values = np.arange(offsets[-1], dtype=float) - offsets[:-1].repeat(sizes)
    return Binning(_by_feature(X), offsets, np.column_stack([values, values]))


def _by_feature(X: np.ndarray) -> np.ndarray:
    """X.T in C order. NumPy would read all of X for each column, so give it blocks of rows."""
    if X.flags.f_contiguous:
        return X.T
    transposed = np.empty(X.shape[::-1], X.dtype)
    for start in range(0, len(X), READ_BLOCK):
        transposed[:, start : start + READ_BLOCK] = X[start : start + READ_BLOCK].T
    return transposed
