"""Who runs the tasks: Dask's workers, or threads here. Leaving the `with` block ends them all."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self
from weakref import WeakValueDictionary

_thread = threading.local()


class Workers:
    """The current Dask client."""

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
    """Tasks start in the order given, so one may wait for an earlier one's result."""

    def __init__(self, size: int) -> None:
        self._closed = threading.Event()
        self._pool = ThreadPoolExecutor(size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)

    def map(self, task: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        def run(*items: Any) -> Any:
            _thread.closed = self._closed
            return task(*(item.result() if isinstance(item, Future) else item for item in items))

        return [self._pool.submit(run, *items) for items in zip(*arguments, strict=True)]

    def gather(self, futures: list[Any]) -> list[Any]:
        return [future.result() for future in futures]


def stop_if_unwanted(*_: object) -> None:
    """Long tasks call this, so that an error or Ctrl-C in the caller of `Threads` ends them."""
    if hasattr(_thread, "closed") and _thread.closed.is_set():
        raise InterruptedError("the fit was abandoned")
