"""A splitter that tries only a few quantiles of each feature, to be judged beside the exact one.

python bench 'sweep/*/best-split' --plugin bench/examples/quantile_splitter.py --curves curves.png
"""

import numpy as np

N_BINS = 8
SAMPLE_SIZE = 1000


def best_split(X: np.ndarray, y: np.ndarray, criterion: str) -> tuple[int, float] | None:
    """Gini impurity is the squared error of one-hot classes, so one formula serves both."""
    best, best_score = None, -np.inf
    for feature, x in enumerate(X.T):
        sample = x[:: max(1, len(x) // SAMPLE_SIZE)]
        thresholds = np.nanquantile(sample, np.arange(1, N_BINS) / N_BINS)
        bins = np.searchsorted(thresholds, x)
        if criterion == "gini":
            n_classes = y.max() + 1
            sums = np.bincount(bins * n_classes + y, minlength=N_BINS * n_classes)
        else:
            sums = np.bincount(bins, y, N_BINS)
        left = sums.reshape(N_BINS, -1).cumsum(axis=0)
        n_left = np.bincount(bins, minlength=N_BINS).cumsum()
        for cut in np.flatnonzero((n_left > 0) & (n_left < len(y))):
            # The loss is a constant, less the sum over both sides of (sum of y)^2 / rows.
            right, n_right = left[-1] - left[cut], len(y) - n_left[cut]
            score = left[cut] @ left[cut] / n_left[cut] + right @ right / n_right
            if score > best_score:
                best, best_score = (feature, float(thresholds[cut])), score
    return best
