from numpy import ndarray

from cartcore.tree._forks import Forks

class Detours:
    def __init__(self, places: ndarray, values: ndarray) -> None: ...
    def add_trees(
        self, trees: list[Forks], shares: ndarray, means: ndarray, changes: ndarray
    ) -> None: ...
