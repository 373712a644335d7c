"""Forests that choose their shrinkage, blend and calibration on out-of-bag rows."""
