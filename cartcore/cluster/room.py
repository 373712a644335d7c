"""What the workers' memory has room for: a copy of the table on each, or only a tree's rows."""

import math
from typing import Any, NamedTuple

# Of a worker's limit. Joining a table takes its size twice, beside the worker's own partitions.
MEMORY_SHARE = 1 / 4
BYTES_PER_TABLE_ROW = 32  # beside X: a target, a weight, and a tree's counts and row numbers
BYTES_PER_DRAWN_ROW = 256  # beside X: the nodes of a full tree, while it grows
BYTES_PER_SENT_NODE = 64  # of a finished tree, in the forms that it takes on its way to a worker


class Room(NamedTuple):
    """The bytes that a fit may take on the smallest worker."""

    per_worker: float
    per_thread: float

    @staticmethod
    def of(workers: dict[str, Any]) -> "Room":
        """`workers` has what the scheduler knows of each."""
        limits = [
            (MEMORY_SHARE * (worker["memory_limit"] or math.inf), worker["nthreads"])
            for worker in workers.values()
        ]
        return Room(
            min((limit for limit, _ in limits), default=math.inf),
            min((limit / n_threads for limit, n_threads in limits), default=math.inf),
        )

    def holds_table(self, n_rows: int, row_bytes: float) -> bool:
        return _table_bytes(n_rows, row_bytes) <= self.per_worker

    def most_draws(self, row_bytes: float) -> float:
        """For a tree on each thread. Its rows are held in pieces, and once more when joined."""
        return self.per_thread / (2 * row_bytes + BYTES_PER_DRAWN_ROW)

    def most_nodes(self) -> float:
        """Of the finished trees that a worker is given to send its rows down."""
        return self.per_worker / BYTES_PER_SENT_NODE

    def check(self, n_rows: int, row_bytes: float, n_draws: float) -> None:
        """Raise unless the table fits, or the rows that one tree draws."""
        from dask.utils import format_bytes

        most_draws = self.most_draws(row_bytes)
        if self.holds_table(n_rows, row_bytes) or n_draws <= most_draws:
            return
        advised = max(1, int(most_draws))
        advised -= advised % 10 ** max(0, len(str(advised)) - 2)
        raise ValueError(
            f"The table needs {format_bytes(int(_table_bytes(n_rows, row_bytes)))}, and the "
            f"smallest Dask worker has room for {format_bytes(int(self.per_worker))}. So each "
            f"tree's own rows must fit there, but a tree would take {round(n_draws):,}. Set "
            f"max_samples={advised} or fewer, with bootstrap=True if the forest has that "
            "parameter, or give the workers more memory."
        )


def _table_bytes(n_rows: int, row_bytes: float) -> float:
    return n_rows * (row_bytes + BYTES_PER_TABLE_ROW)
