"""Each regression criterion's loss on a row, as the textbooks write it."""

import numpy as np

ROW_LOSSES = {
    "squared_error": lambda y, mean: (y - mean) ** 2,
    "absolute_error": lambda y, median: abs(y - median),
    "poisson": lambda y, mean: y * np.log(np.where(y > 0, y, mean) / mean) - y + mean,
}
