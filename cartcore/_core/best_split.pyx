"""The tie tolerance of best_split.pxd, for Python."""

TIE_TOLERANCE = tie_tolerance()
