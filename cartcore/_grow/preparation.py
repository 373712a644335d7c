"""What a dataset is worth preparing for the fits to come: bins, ranks, and which rows repeat."""

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._core.pool import ThreadPool
from cartcore._core.tuning import (
    CELLS_PER_STORED_VALUE,
    FEATURES_PER_DRAW_IF_WIDE,
    MAX_RANKED_ROWS,
    MIN_BINNED_FOREST_ROWS,
    MIN_BINNED_ROWS,
    MIN_FOREST_FITS,
    MIN_READS_TO_RANK,
    READ_BLOCK,
    ROWS_PER_BINNED_FEATURE,
    ROWS_PER_SAMPLED_ROW,
)
from cartcore._criteria import CRITERIA
from cartcore._criteria.criterion import Definition
from cartcore._criteria.linear import LEAST_SQUARES
from cartcore._data.binning import bin_values, fit_mappers
from cartcore._data.dataset import Dataset
from cartcore._data.repeats import find_representatives
from cartcore._data.rows import (
    Binning,
    CompressedColumns,
    Data,
    Features,
    Sparse,
    as_dense,
    count_features,
    is_sparse,
    mapped_bytes,
)
from cartcore._data.slices import slice_bits_for, slice_values


def criterion_of(growth: GrowthParameters) -> Definition:
    return CRITERIA[growth.criterion] if growth.terms is None else LEAST_SQUARES


def with_dataset(data: Data, growth: GrowthParameters, pool: ThreadPool, n_fits: float) -> Data:
    """A fit that takes only a share of the rows counts as that share of a fit."""
    if data.dataset is not None:
        return data
    if is_sparse(data.X) and _is_nearly_dense(data.X):
        data = data._replace(X=as_dense(data.X))
    if is_sparse(data.X) or _is_best_made_sparse(data.X, growth, n_fits):
        dataset = Dataset.from_sparse(CompressedColumns.of(data.X), data.n_levels, pool)
        if growth.max_features is not None:
            dataset.index_rows()
        return data._replace(dataset=dataset)

    dataset = Dataset(data.X, data.n_levels)
    binning = _bin(dataset, data, growth, pool, n_fits)
    if binning is not None:
        dataset.adopt(binning)
        if growth.max_features is not None and not growth.random_cuts and n_fits > 1:
            _refine_bins(dataset, len(data.y), _count_reads(data, growth, n_fits), pool)
    representatives = None
    if data.y.shape[1] == 1 and (binning is not None or (growth.random_cuts and n_fits > 1)):
        representatives = find_representatives(dataset, data.y, n_fits > 1)
    return data._replace(dataset=dataset, representatives=representatives)


def _count_reads(data: Data, growth: GrowthParameters, n_fits: float) -> float:
    """About how often the fits will read each value."""
    n_rows, n_features = len(data.y), count_features(data.X)
    depth = min(growth.max_depth or n_rows, n_rows.bit_length())
    return n_fits * depth * (growth.max_features or n_features) / n_features


def _refine_bins(dataset: Dataset, n_rows: int, n_reads: float, pool: ThreadPool) -> None:
    """Every tree of a forest draws weak features somewhere, and whole bins do not order those."""
    if n_rows >= MAX_RANKED_ROWS:
        dataset.adopt(slice_values(dataset, pool, slice_bits_for(n_rows)))
    elif n_reads >= MIN_READS_TO_RANK:
        dataset.rank(pool)


def _is_nearly_dense(X: Sparse) -> bool:
    n_rows, n_features = X.shape
    has_few_zeros = n_rows * n_features <= CELLS_PER_STORED_VALUE * X.nnz
    return has_few_zeros and n_rows >= MIN_BINNED_ROWS


def _is_best_made_sparse(X: Features, growth: GrowthParameters, n_fits: float) -> bool:
    """A node would read whole columns of zeros, only to find that they cannot be drawn."""
    if not isinstance(X, np.ndarray) or n_fits < MIN_FOREST_FITS or mapped_bytes(X):
        return False
    if X.shape[1] <= FEATURES_PER_DRAW_IF_WIDE * (growth.max_features or X.shape[1]):
        return False
    samples = X[:: len(X) // 16 + 1], X  # a few rows show most tables to be dense
    return all(2 * CELLS_PER_STORED_VALUE * np.count_nonzero(rows) < rows.size for rows in samples)


def _bin(
    dataset: Dataset, data: Data, growth: GrowthParameters, pool: ThreadPool, n_fits: float
) -> Binning | None:
    """None if the fits would gain less from bins than it takes to make them."""
    n_rows, n_features = len(data.y), count_features(data.X)
    is_forest = n_fits >= MIN_FOREST_FITS and growth.max_features is not None
    if n_rows < (MIN_BINNED_FOREST_ROWS if is_forest else MIN_BINNED_ROWS):
        return None
    if not (growth.screen and criterion_of(growth).has_histograms):
        return None
    n_reads = _count_reads(data, growth, n_fits)
    if n_reads < (max(4, ROWS_PER_BINNED_FEATURE / n_rows) if is_forest else 1 / 4):
        return None  # most values will never be read
    if isinstance(data.X, np.ndarray) and data.X.dtype in ("u1", "?"):
        return _bytes_as_bins(data.X.view(np.uint8))

    n_sample = int(n_rows * min(max(n_fits, 1) / ROWS_PER_SAMPLED_ROW, 1)) + 1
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
