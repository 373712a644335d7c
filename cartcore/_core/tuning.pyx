"""For Python: the constants of tuning.pxd, the tie tolerance, and which build this is."""

from cartcore._core.best_split cimport tie_tolerance
from cartcore._core.compiler cimport CHECKED


TIE_TOLERANCE = tie_tolerance()
IS_CHECKED = CHECKED
