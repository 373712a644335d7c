"""Checks of the arguments that the readers share."""

from numbers import Integral
from typing import Any

from cartcore.tree import Tree


def either(model: Any, decision_tree: Any) -> Any:
    """The model, which scikit-learn's functions call `decision_tree`."""
    if (model is None) == (decision_tree is None):
        raise TypeError("Give one fitted model, as the first argument.")
    return decision_tree if model is None else model


def check_count(name: str, count: object) -> None:
    if count is not None and not (isinstance(count, Integral) and int(count) >= 0):
        raise ValueError(f"{name} must be None or an integer >= 0, not {count!r}.")


def check_node(tree: Tree, node: Any) -> int:
    last = tree.node_count - 1
    if isinstance(node, bool) or not (isinstance(node, Integral) and 0 <= int(node) <= last):
        raise ValueError(f"node must be a node's number, from 0 to {last}, not {node!r}.")
    return int(node)
