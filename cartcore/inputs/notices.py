"""Warnings about input that can be used, but may not be what the caller meant."""

import sys
import warnings
from typing import Any


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """A warning that points at the caller's own line, however deep in cartcore it arises."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cartcore."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
