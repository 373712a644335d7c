"""However rows are divided among threads, each is in one block."""

import pytest

from cartcore.tree.blocks import over_blocks


@pytest.mark.parametrize("n_rows", [1, 2, 7, 1000])
@pytest.mark.parametrize("steps_per_row", [1, 10**4, 10**9])
@pytest.mark.parametrize(("n_jobs", "most_rows"), [(1, None), (3, None), (1, 5), (3, 1)])
def test_the_blocks_cover_each_row_once(n_rows, steps_per_row, n_jobs, most_rows):
    blocks = []
    over_blocks(lambda *ends: blocks.append(range(*ends)), n_rows, steps_per_row, n_jobs, most_rows)
    assert sorted(row for block in blocks for row in block) == list(range(n_rows))
    assert all(0 < len(block) <= (most_rows or n_rows) for block in blocks)
