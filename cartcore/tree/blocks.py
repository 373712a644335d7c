"""Work on a fitted model, divided into blocks of rows and shared among threads.

Work is counted in steps. One step takes a row from a node to its child, in a nanosecond or two.
"""

from collections.abc import Callable

from cartcore._core.pool import ThreadPool
from cartcore._core.threads import count_threads

LEAST_SHARED_STEPS = 1 << 19  # fewer are done before a thread has started
MOST_STEPS_PER_BLOCK = 1 << 25  # some tens of milliseconds, so that Ctrl-C is heard
MOST_ROWS_PER_BLOCK = 1 << 16


def over_blocks(
    kernel: Callable[[int, int], None],
    n_rows: int,
    steps_per_row: int,
    n_jobs: int | None,
    most_rows: int | None = None,
) -> None:
    """Call kernel(start, stop) on equal blocks that cover the rows, as many for each thread.

    A kernel whose memory sets the size of its blocks gives that size as `most_rows`.
    """
    is_small = n_rows * steps_per_row < LEAST_SHARED_STEPS
    if is_small and n_rows <= (most_rows or n_rows):
        kernel(0, n_rows)
        return
    most_rows = most_rows or min(1 + MOST_STEPS_PER_BLOCK // steps_per_row, MOST_ROWS_PER_BLOCK)
    n_threads = 1 if is_small else min(count_threads(n_jobs), n_rows)
    n_blocks = min(n_threads * -(-n_rows // (n_threads * most_rows)), n_rows)

    def run(_: int, block: int) -> None:
        kernel(n_rows * block // n_blocks, n_rows * (block + 1) // n_blocks)

    with ThreadPool(n_threads) as pool:
        pool.map(run, n_blocks)
