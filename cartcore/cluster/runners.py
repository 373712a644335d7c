"""Who runs the tasks: Dask's workers, or threads here. Leaving the `with` block ends them all."""

from collections.abc import Callable, Sequence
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

    def map(self, task: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return self._own(self.client.map(task, *arguments, pure=False))

    def gather(self, futures: list[Any]) -> list[Any]:
        return self.client.gather(futures, direct=self.client.direct_to_workers is not False)

    def _own(self, futures: list[Any]) -> list[Any]:
        self._futures.update({id(future): future for future in futures})
        return futures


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
