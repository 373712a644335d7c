"""A fitted tree: its flat arrays, and what predicts with, follows and stores them."""

from cartcore.tree.nodes import NO_CHILD, UNDEFINED, Equations, Tree

__all__ = ["NO_CHILD", "UNDEFINED", "Equations", "Tree"]
