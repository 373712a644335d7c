"""Partitions of the rows, in groups that each get one task per round trip."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from cartcore.cluster.runners import Threads, Workers


class Shards(NamedTuple):
    runner: Workers | Threads
    futures: list[Any]  # each gives a list of partitions

    def submit(self, task: Callable[..., Any], *more: Sequence[Any], **same: Any) -> list[Any]:
        """Start task(shard, its item of each of `more`, **same) for every shard."""
        # Inside a partial, the arguments are opaque to Dask, which would search them for keys.
        return self.runner.map(partial(task, **same), self.futures, *more)

    def transformed(self, function: Callable[..., Any], *arguments: Any) -> "Shards":
        """Shards of function(partition, *arguments), left where they are made."""
        return Shards(self.runner, self.submit(_on_each, function=function, arguments=arguments))

    def on_each_partition(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """The results of function(partition, *arguments), brought here."""
        return [*chain(*self.runner.gather(self.transformed(function, *arguments).futures))]


def _on_each(shard: list[Any], function: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
    return [function(partition, *arguments) for partition in shard]
