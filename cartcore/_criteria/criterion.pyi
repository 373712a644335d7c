from collections.abc import Callable

import numpy as np

class Definition:
    classifies: bool
    unit_power: int
    has_histograms: bool
    needs_only_sums: bool
    check_targets: Callable[[np.ndarray], None] | None

CRITERIA: dict[str, Definition]
