from typing import Any

class RemoteSource:
    def __init__(self, rows: Any) -> None: ...
