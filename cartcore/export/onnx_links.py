"""From the mean of a forest's trees to its answers, in ONNX. tuning/links.py has the formulas."""

import numpy as np

from cartcore._core.tuning import TIE_TOLERANCE
from cartcore.export.onnx_graph import Graph
from cartcore.tuning.links import Floor, Link


def linked(graph: Graph, means: str, link: Link) -> str:
    if link is None:
        return means
    if isinstance(link, Floor):
        return graph.apply("Max", means, link.least)
    powers = graph.apply("Pow", graph.apply("Max", means, 0.0), link.power)
    shares = _normalised(graph, graph.apply("Mul", link.factors, powers))
    return _normalised(graph, graph.apply("Max", shares, link.floors))


def _normalised(graph: Graph, amounts: str) -> str:
    return graph.apply("Div", amounts, graph.apply("ReduceSum", amounts, [1]))


def chosen_codes(graph: Graph, shares: str, costs: np.ndarray | None) -> str:
    """The class of each row, as `choose_classes` gives it."""
    scores = shares
    if costs is not None:
        expected = graph.apply("MatMul", shares, costs)
        limit = graph.apply("Mul", graph.apply("ReduceMin", expected, [1]), 1 + TIE_TOLERANCE)
        scores = graph.cast(graph.apply("LessOrEqual", expected, limit), float)
    return graph.apply("ArgMax", scores, axis=1, keepdims=0)
