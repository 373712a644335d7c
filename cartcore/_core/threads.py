"""How many threads a call may use, and a pool that lives for that call alone."""

import os
from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from threading import Condition
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

ROWS_PER_BLOCK = 1 << 16  # about a millisecond of prediction


def count_threads(n_jobs: int | None) -> int:
    """None: the usable CPUs, at most OMP_NUM_THREADS. -1: all of them, -2: all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is not None:
        return max(1, cpus + 1 + n_jobs)
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cpus, int(limit) or cpus) if limit.isdecimal() else cpus


class Team:
    """The calling thread and its helpers. None outlives the `with` block, so forking is safe."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._errors: list[BaseException] = []
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown()

    def give_up_if_failed(self) -> None:
        """Long tasks call this, so that one thread's error or Ctrl-C stops them all."""
        if self._errors:
            raise InterruptedError("another thread failed")

    def run(self, work: Callable[[int, Any], Iterable[Any] | None], tasks: Iterable[Any]) -> None:
        """Call work(member, task) for every task, and for those that it returns in turn.

        The least task that is waiting goes first. Member 0 is the calling thread.
        """
        from concurrent.futures import ThreadPoolExecutor, wait

        waiting = sorted(tasks)
        unfinished = len(waiting)
        changed = Condition()

        def serve(member: int) -> None:
            nonlocal unfinished
            try:
                while True:
                    with changed:
                        while unfinished and not (waiting or self._errors):
                            changed.wait()
                        if not waiting or self._errors:
                            return
                        task = heappop(waiting)
                    more = list(work(member, task) or ())
                    with changed:
                        for task in more:
                            heappush(waiting, task)
                        unfinished += len(more) - 1
                        changed.notify_all()
            except BaseException as error:
                fail(error)

        def fail(error: BaseException) -> None:
            with changed:
                self._errors.append(error)
                changed.notify_all()

        pool = self._pool = self._pool or ThreadPoolExecutor(max(1, self.size - 1))
        try:
            helpers = [pool.submit(serve, member) for member in range(1, self.size)]
            serve(0)
            wait(helpers)
        except BaseException as error:
            fail(error)
            pool.shutdown()  # the tasks' memory belongs to the caller, who is about to leave
        if self._errors:
            raise self._errors[0]


def over_row_blocks(
    kernel: Callable[..., None],
    n_rows: int,
    n_jobs: int | None,
    *arguments: object,
    block_rows: int = ROWS_PER_BLOCK,
) -> None:
    """Call kernel(*arguments, start, stop) on blocks that together cover the rows."""
    if n_rows <= block_rows:
        kernel(*arguments, 0, n_rows)
        return
    starts = range(0, n_rows, block_rows)
    with Team(min(count_threads(n_jobs), len(starts))) as team:
        team.run(lambda _, at: kernel(*arguments, at, min(at + block_rows, n_rows)), starts)
