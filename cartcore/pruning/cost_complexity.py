"""Cost-complexity pruning: the nested subtrees that minimise risk + alpha * leaves."""

from typing import Literal, TypeAlias

import numpy as np

from cartcore._core.tuning import TIE_TOLERANCE
from cartcore.pruning._loops import cap_by_ancestors, find_links, number_steps, training_errors
from cartcore.pruning.subtrees import subtree
from cartcore.tree.decisions import choose_classes
from cartcore.tree.nodes import NO_CHILD, Tree

Risk: TypeAlias = Literal["impurity", "error"]


class PruningPath(dict[str, np.ndarray]):
    """The nested subtrees, largest first. As in scikit-learn, the keys are attributes too."""

    @property
    def ccp_alphas(self) -> np.ndarray:
        """The least alpha that selects each subtree. They ascend strictly from 0."""
        return self["ccp_alphas"]

    @property
    def impurities(self) -> np.ndarray:
        """Each subtree's training risk per unit weight."""
        return self["impurities"]

    @property
    def n_leaves(self) -> np.ndarray:
        """Each subtree's number of leaves. The last has 1."""
        return self["n_leaves"]


class WeakestLinks:
    """The order in which a tree's splits collapse as alpha grows.

    Subtree k of the path keeps the splits with `steps[node] > k`. Risks are held as multiples of
    `_unit`, so the order is right even where the impurities leave float64's range.
    """

    def __init__(self, tree: Tree, risk: Risk = "impurity") -> None:
        self.tree = tree
        self._unit, self._gain, self._loss = _training_risk(tree, risk)
        right, n_splits = tree.children_right, tree.n_leaves - 1

        heads, (strength, slack) = np.empty(n_splits, np.int32), np.empty((2, n_splits))
        n_links = find_links(right, self._gain, self._loss, TIE_TOLERANCE, heads, strength, slack)
        order = np.argsort(strength[:n_links])
        strength, link_steps = strength[order], np.empty(n_links, np.int32)
        number_steps(strength, slack[order], link_steps)
        self._alphas = np.append(0.0, strength[np.diff(link_steps, prepend=0) > 0])

        # A split that heads no link collapses with the nearest one above it that does.
        self.steps = (right != NO_CHILD) * np.int32(n_links)
        self.steps[heads[order]] = link_steps
        cap_by_ancestors(right, self.steps)

    def path(self) -> PruningPath:
        """Every subtree's alpha, training risk and size."""
        with np.errstate(all="ignore"):
            alphas = np.append(0.0, self._alphas[1:] * self._unit)
        if not (np.isfinite(self._unit) and (alphas[1:] >= np.finfo(float).tiny).all()):
            raise ValueError(
                "The alphas of this tree do not fit in float64: its targets are too large or too "
                "small to square. Rescale y and fit again."
            )
        leaves = self.tree.children_right == NO_CHILD
        risks = self._loss[leaves].sum() + np.bincount(self.steps, self._gain).cumsum()
        collapsed = np.bincount(self.steps).cumsum() - self.tree.n_leaves
        return PruningPath(
            ccp_alphas=alphas,
            impurities=risks * self._unit,
            n_leaves=self.tree.n_leaves - collapsed,
        )

    def step_at(self, alpha: float | np.ndarray) -> np.ndarray:
        """The position in the path of the subtree that each alpha selects."""
        with np.errstate(all="ignore"):
            reach = np.where(alpha, np.divide(alpha, self._unit) * (1 + TIE_TOLERANCE), 0.0)
        return np.searchsorted(self._alphas, reach, side="right") - 1

    def prune(self, alpha: float) -> Tree:
        """The smallest subtree that minimises risk + alpha * leaves."""
        return subtree(self.tree, self.splits_at(alpha))

    def splits_at(self, alpha: float) -> np.ndarray:
        """A mask of the splits that this subtree keeps."""
        return self.steps > self.step_at(alpha)

    def alpha_for(self, n_leaves: int) -> float:
        """The least alpha whose subtree has at most this many leaves."""
        path = self.path()
        return float(path.ccp_alphas[(path.n_leaves <= n_leaves).argmax()])

    def first_to_collapse(self, nodes: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """For each node, the position of the first of the ascending alphas that collapses it."""
        alphas_at_step = np.bincount(self.step_at(alphas), minlength=len(self._alphas))
        return np.append(0, alphas_at_step.cumsum()).take(self.steps.take(nodes))


def _training_risk(tree: Tree, risk: Risk) -> tuple[float, np.ndarray, np.ndarray]:
    """A unit of risk; and in that unit, each split's gain and each node's risk as a leaf."""
    if tree.weighted_n_node_samples[0] == np.inf:
        raise ValueError("The total weight overflows float64. Rescale sample_weight and fit again.")
    shares = tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    if risk == "error":
        gain, loss = np.zeros((2, tree.node_count))
        value = tree.value if tree.unshrunk_value is None else tree.unshrunk_value
        predicted = choose_classes(value, tree.costs)
        training_errors(tree.children_right, value, shares, predicted, tree.costs, gain, loss)
        return 1 / tree.n_outputs, gain, loss
    unit = abs(float(tree.impurity[0]))
    with np.errstate(all="ignore"):
        shares *= tree.impurity
        shares /= unit
    shares[~np.isfinite(shares)] = 0.0  # an impurity past float64's range says nothing
    return unit, tree.gain_share, shares
