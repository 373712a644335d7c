from collections.abc import Callable

from cartcore._core.threads import Team

class Crew:
    def __init__(
        self,
        team: Team | None = None,
        on_pulse: Callable[[int], None] | None = None,
        min_shared_effort: int = 0,
    ) -> None: ...
