"""Who runs the tasks: Dask's workers, or threads here. Leaving the `with` block ends them all."""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self
from weakref import WeakValueDictionary

from cartcore._core.pool import ThreadPool


class Workers:
    """The current Dask client."""

    may_repeat_tasks = True

    def __init__(self) -> None:
        self.client = _current_client()
        self._futures: WeakValueDictionary[int, Any] = WeakValueDictionary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A traceback holds the futures of its frames, and with them the workers' memory.
        for future in list(self._futures.values()):
            future.release()

    def persist(self, graph: Any, keys: list[list[Any]]) -> list[list[Any]]:
        """Run a graph as it is, and keep these keys' results on the workers."""
        return [self._own(futures) for futures in self.client.get(graph, keys, sync=False)]

    def map(self, task: Callable[..., Any], *arguments: Sequence[Any], **options: Any) -> list[Any]:
        return self._own(self.client.map(task, *arguments, pure=False, **options))

    def put(self, value: Any) -> Any:
        """The value's future. Unlike one that is scattered, it outlives the worker that has it."""
        import cloudpickle
        import dask

        # As bytes, the scheduler passes it on unread. Dask's warning would advise scattering.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            return self.map(partial(_unpickle, cloudpickle.dumps(value)), [None])[0]

    def keep_on_each(self, future: Any, task: Callable[[Any, int], None]) -> list[Any]:
        """Have each worker fetch a result, and run task(it, the worker's number of threads).

        Dask drops the copies of a result beyond one for each task that waits for it. So these stay
        as long as the futures that are returned, whose tasks ask for what no worker has.
        """
        threads = self.client.nthreads()
        holds = self.map(id, [future] * len(threads), resources={"cartcore-never": 1})
        fetches = [
            self.map(task, [future], [n_threads], workers=[worker], allow_other_workers=True)
            for worker, n_threads in threads.items()
        ]
        self.gather(fetches)
        return holds

    def as_finished(self, futures: list[Any]) -> Iterator[tuple[int, Any]]:
        """Each result with its position. Once it is here, losing its worker repeats no task."""
        from distributed import as_completed

        positions = {future.key: at for at, future in enumerate(futures)}
        for finished in as_completed(futures, loop=self.client.loop).batches():
            for future, result in zip(finished, self.gather(finished), strict=True):
                future.release()
                yield positions[future.key], result

    def describe(self) -> dict[str, Any]:
        """What the scheduler knows of each worker. `scheduler_info` lists only the first few."""
        return self.client.sync(self.client.scheduler.identity)["workers"]

    def count_threads(self) -> int:
        return sum(self.client.nthreads().values()) or 1

    def gather(self, futures: list[Any]) -> list[Any]:
        return self.client.gather(futures, direct=self.client.direct_to_workers is not False)

    def _own(self, futures: list[Any]) -> list[Any]:
        self._futures.update({id(future): future for future in futures})
        return futures


def _unpickle(pickled: bytes, _: None) -> Any:
    return pickle.loads(pickled)


def _current_client() -> Any:
    try:
        from distributed import get_client
    except ImportError as error:
        raise ImportError('Dask collections need the dask extra: pip install ".[dask]"') from error
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "X is a Dask collection, but there is no dask.distributed client. "
            "Start one with Client(), or call .compute() on the rows and fit in memory."
        ) from None


class Threads:
    """The thread pool here. Its tasks are done when `map` returns: a result is its own future."""

    may_repeat_tasks = False

    def __init__(self, size: int) -> None:
        self._pool = ThreadPool(size)

    def __enter__(self) -> Self:
        self._pool.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.__exit__()

    def map(self, task: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        calls = list(zip(*arguments, strict=True))
        return self._pool.map(lambda _, index: task(*calls[index]), len(calls))

    def gather(self, futures: list[Any]) -> list[Any]:
        return futures
