"""The estimators: parameters in, a fitted tree and its predictions out."""
