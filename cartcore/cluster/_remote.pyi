from typing import Any

from cartcore._core.pool import ThreadPool
from cartcore._criteria.criterion import Definition
from cartcore._data.rows import Data

class Responder:
    def __init__(
        self, data: Data, criterion: Definition, pool: ThreadPool, slices: Any = None
    ) -> None: ...
    def __getattr__(self, question: str) -> Any: ...

class RemoteSource:
    def __init__(self, rows: Any) -> None: ...
