"""Sums over ranges of candidates, against adding to each candidate in turn."""

import numpy as np
import pytest

from cartcore.pruning._loops import RangeSums


@pytest.mark.parametrize("size", [1, 63, 64, 65, 128, 1000])
def test_ranges_add_up_without_cancellation(size):
    rng = np.random.default_rng(size)
    ranges = np.sort(rng.integers(0, size + 1, (300, 2), np.int32))
    ranges[0] = 0, size
    values = rng.random((300, 2))
    values[1] = 1e30, np.inf
    expected, sums = np.zeros((size, 2)), RangeSums(size, 2)
    for (start, stop), value in zip(ranges, values, strict=True):
        expected[start:stop] += value
    sums.add(np.arange(300), ranges, values)
    assert sums.finish() == pytest.approx(expected, rel=1e-13)
