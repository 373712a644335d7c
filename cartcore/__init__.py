"""Exact CART decision trees."""

__all__: list[str] = []
