"""Lets Python read the tuning constants of costs.pxd."""
