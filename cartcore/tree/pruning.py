"""Cost-complexity and reduced-error pruning: a Tree in, a smaller Tree out."""

from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from cartcore._core.best_split import TIE_TOLERANCE
from cartcore._data.rows import Data
from cartcore.tree._links import cap_by_ancestors, find_links, number_steps
from cartcore.tree._pruning import (
    average_children,
    keep_better_subtrees,
    keep_unmerged_leaves,
    training_errors,
)
from cartcore.tree.decisions import choose_classes
from cartcore.tree.equations import map_nodes
from cartcore.tree.nodes import NO_CHILD, UNDEFINED, Tree
from cartcore.tree.pruning_losses import node_losses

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


def prune_reduced_error(tree: Tree, data: Data, loss: str, n_jobs: int | None = 1) -> Tree:
    """From the bottom up, make a subtree a leaf whenever that is no worse on these rows."""
    sums = node_losses(tree, data, loss, n_jobs)[0]
    kept = np.zeros(tree.node_count, np.int32)
    keep_better_subtrees(tree.children_right, sums, TIE_TOLERANCE, kept)
    cap_by_ancestors(tree.children_right, kept)
    return subtree(tree, kept > 0)


def merge_leaves(tree: Tree, data: Data, loss: str, n_jobs: int | None = 1) -> Tree:
    """Merge sibling leaves into their plain average where that is better, or no row arrives."""
    # Whatever merges, a node that ends as a leaf holds the average of its children's averages.
    averages = tree.value.copy()
    average_children(tree.children_right, averages[:, :, 0])
    sums, n_rows = node_losses(replace(tree, value=averages), data, loss, n_jobs)
    kept = np.zeros(tree.node_count, np.int32)
    keep_unmerged_leaves(tree.children_right, sums, n_rows, TIE_TOLERANCE, kept)
    splits = kept > 0
    return subtree(
        replace(tree, value=np.where(splits[:, None, None], tree.value, averages)), splits
    )


def subtree(tree: Tree, splits: np.ndarray) -> Tree:
    """The tree that keeps only the masked splits, which must include each one's parent."""
    parents = np.flatnonzero(splits)
    right = tree.children_right[parents]
    kept = np.zeros(tree.node_count, bool)
    kept[0] = kept[parents + 1] = kept[right] = True
    nodes = np.flatnonzero(kept)
    renumbered = np.cumsum(kept, dtype=np.int32) - 1
    new_parents = renumbered[parents].astype(np.intp)

    def of_nodes(array: np.ndarray) -> np.ndarray:
        return array.take(nodes, axis=0)

    def at_splits(values: np.ndarray, at_leaves: int) -> np.ndarray:
        array = np.full(len(nodes), at_leaves, values.dtype)
        array[new_parents] = values
        return array

    levels, level_offsets = tree.levels, np.zeros(len(nodes) + 1, np.int64)
    if len(levels):
        counts = np.diff(tree.level_offsets)
        levels = levels[np.repeat(splits, counts)]
        np.cumsum(at_splits(counts[parents], 0), out=level_offsets[1:])
    return Tree(
        n_features=tree.n_features,
        children_left=at_splits(new_parents.astype(np.int32) + 1, NO_CHILD),
        children_right=at_splits(renumbered[right], NO_CHILD),
        feature=at_splits(tree.feature[parents], UNDEFINED),
        threshold=at_splits(tree.threshold[parents], UNDEFINED),
        missing_go_to_left=at_splits(tree.missing_go_to_left[parents], 0),
        impurity=of_nodes(tree.impurity),
        n_node_samples=of_nodes(tree.n_node_samples),
        weighted_n_node_samples=of_nodes(tree.weighted_n_node_samples),
        value=of_nodes(tree.value),
        gain_share=at_splits(tree.gain_share[parents], 0),
        levels=levels,
        level_offsets=level_offsets,
        levels_go_left=at_splits(tree.levels_go_left[parents], 0),
        equations=tree.equations and map_nodes(tree.equations, of_nodes),
        observed_value=None if tree.observed_value is None else of_nodes(tree.observed_value),
        saw_missing=None if tree.saw_missing is None else at_splits(tree.saw_missing[parents], 0),
        costs=tree.costs,
        shrinkage=tree.shrinkage,
        unshrunk_value=None if tree.unshrunk_value is None else of_nodes(tree.unshrunk_value),
    )
