"""Partitions of the rows, in groups that each get one task per round trip."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Self

_thread = threading.local()


class Shards(NamedTuple):
    client: Any  # Dask's, or Threads
    futures: list[Any]  # each gives a list of partitions

    def submit(self, task: Callable[..., Any], *more: Sequence[Any], **same: Any) -> list[Any]:
        """Start task(shard, its item of each of `more`, **same) for every shard."""
        # Inside a partial, the arguments are opaque to Dask, which would search them for keys.
        return self.client.map(partial(task, **same), self.futures, *more, pure=False)

    def gather(self, futures: list[Any]) -> list[Any]:
        return self.client.gather(futures, direct=self.client.direct_to_workers is not False)

    def transformed(self, function: Callable[..., Any], *arguments: Any) -> "Shards":
        """Shards of function(partition, *arguments), left where they are made."""
        return Shards(self.client, self.submit(_on_each, function=function, arguments=arguments))

    def on_each_partition(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """The results of function(partition, *arguments), brought here."""
        return [*chain(*self.gather(self.transformed(function, *arguments).futures))]


def _on_each(shard: list[Any], function: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
    return [function(partition, *arguments) for partition in shard]


class Threads:
    """What is used of a Dask client, for rows in this process. Tasks start in the order given."""

    direct_to_workers = True

    def __init__(self, size: int) -> None:
        self._closed = threading.Event()
        self._pool = ThreadPoolExecutor(size, "", setattr, (_thread, "closed", self._closed))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)

    def map(
        self, task: Callable[..., Any], *arguments: Sequence[Any], pure: bool
    ) -> list[Future[Any]]:
        def run(*items: Any) -> Any:
            return task(*(i.result() if isinstance(i, Future) else i for i in items))

        return [self._pool.submit(run, *items) for items in zip(*arguments, strict=True)]

    def gather(self, futures: list[Future[Any]], direct: bool) -> list[Any]:
        return [future.result() for future in futures]


def stop_if_unwanted(*_: object) -> None:
    """Long tasks call this, so that an error or Ctrl-C in the caller of `Threads` ends them."""
    if hasattr(_thread, "closed") and _thread.closed.is_set():
        raise InterruptedError("the fit was abandoned")
