"""The pruning methods of every tree estimator."""

import copy
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from cartcore._data.rows import Data
from cartcore.inputs.parameters import is_integer, is_number, listed_signs
from cartcore.pruning.cost_complexity import PruningPath, Risk, WeakestLinks
from cartcore.pruning.losses import held_out_loss
from cartcore.pruning.reduced_error import merge_leaves, prune_reduced_error
from cartcore.pruning.subtrees import subtree
from cartcore.tree import Tree


class PruningMixin:
    """None of these methods changes the estimator that it is called on."""

    ccp_alpha: float
    monotonic_cst: Any
    n_jobs: int | None
    _estimator_type: ClassVar[str]

    if TYPE_CHECKING:  # what the estimator provides

        def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self: ...
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        @property
        def tree_(self) -> Tree: ...
        @property
        def _criterion(self) -> str: ...
        def _snapshot(self) -> Self: ...
        def _with_tree(self, tree: Tree) -> Self: ...
        def _held_out(self, X: Any, y: Any, sample_weight: Any) -> AbstractContextManager[Data]: ...

    def pruning_path(self, risk: Risk = "impurity") -> PruningPath:
        """The subtrees open to `prune`, as a `cartcore.pruning.cost_complexity.PruningPath`.

        Parameters are as in `prune`.
        """
        return self._weakest_links(risk).path()

    def prune(
        self, alpha: float | None = None, risk: Risk = "impurity", *, n_leaves: int | None = None
    ) -> Self:
        """A new estimator with the smallest subtree that minimises risk + alpha * leaves.

        Args:
            alpha: The cost of a leaf, in the units of the risk. 0 drops only the subtrees that gain
                nothing.
            risk: "impurity" is the criterion's own, as in scikit-learn. For classes, "error" counts
                mistakes or their `costs`, as in rpart. It is refused with `monotonic_cst`, whose
                clipped shares no longer say how many rows a node gets wrong.
            n_leaves: In place of alpha, asks for the largest subtree on the path that has at most
                so many leaves.
        """
        if (alpha is None) == (n_leaves is None):
            raise ValueError("prune takes either alpha or n_leaves. Give exactly one of them.")
        if not (alpha is None or is_number(alpha)):
            raise ValueError(f"alpha must be a number that is at least 0, but got {alpha!r}.")
        if not (n_leaves is None or is_integer(n_leaves, 1)):
            raise ValueError(f"n_leaves must be an int that is at least 1, but got {n_leaves!r}.")
        model = self._snapshot()
        links = model._weakest_links(risk)
        if n_leaves is not None:
            alpha = links.alpha_for(n_leaves)
        assert alpha is not None
        return model._pruned_at(float(alpha), links, risk)

    def prune_reduced_error(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        method: Literal["subtree", "merge_leaves"] = "subtree",
    ) -> Self:
        """A new estimator, pruned from the leaves up on held-out rows.

        Other parameters are as in `predict` and `fit`.

        Args:
            method: "subtree" makes a subtree a leaf, with its training value, whenever that is no
                worse on these rows. The result is the smallest subtree of least held-out loss.
                "merge_leaves" is for regression trees with constant leaves. It merges two sibling
                leaves into their plain average if that is strictly better, and collapses a subtree
                that no row reaches by averaging its children recursively.
        """
        model = self._snapshot()
        if method not in ("subtree", "merge_leaves"):
            raise ValueError(f"method must be 'subtree' or 'merge_leaves', but got {method!r}.")
        if method == "merge_leaves" and (self._classifies or model.tree_.equations):
            raise ValueError(
                "method='merge_leaves' averages the constant leaves of a regression tree. "
                f"Use method='subtree' for a {type(self).__name__}."
            )
        prune = prune_reduced_error if method == "subtree" else merge_leaves
        loss = held_out_loss(self._criterion, self._classifies, "error")
        with model._held_out(X, y, sample_weight) as data:
            return model._with_tree(prune(model.tree_, data, loss, self.n_jobs))

    def cost_complexity_pruning_path(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> PruningPath:
        """Fit a copy of this estimator with `ccp_alpha=0`, and return its `pruning_path`.

        This is scikit-learn's call. Parameters are as in `fit`.
        """
        twin = self._scratch_copy()
        twin.ccp_alpha = 0.0
        return twin.fit(X, y, sample_weight).pruning_path()

    @property
    def _classifies(self) -> bool:
        return self._estimator_type == "classifier"

    def _scratch_copy(self) -> Self:
        """A copy whose fits leave this estimator alone, its random state included."""
        twin = copy.copy(self)
        vars(twin).update(copy.deepcopy(self.get_params()))
        return twin

    def _weakest_links(self, risk: Risk) -> WeakestLinks:
        tree = self.tree_
        self._check_risk(risk)
        return WeakestLinks(tree, risk)

    def _check_risk(self, risk: Risk) -> None:
        if risk not in ("impurity", "error"):
            raise ValueError(f"risk must be 'impurity' or 'error', but got {risk!r}.")
        if risk == "error" and not self._classifies:
            raise ValueError(
                "risk='error' counts misclassified rows, so it needs a classifier. "
                f"Use risk='impurity' for a {type(self).__name__}."
            )
        if risk == "error" and any(listed_signs(self.monotonic_cst)):
            raise ValueError(
                "risk='error' is not supported with monotonic_cst, which clips the class shares "
                "that errors are counted from. Use risk='impurity'."
            )

    def _pruned_at(self, alpha: float, links: WeakestLinks, risk: Risk) -> Self:
        """`links` are those of this tree, before or after shrinkage."""
        pruned = self._with_tree(subtree(self.tree_, links.splits_at(alpha)))
        if risk == "impurity":  # so that a clone of the result, refitted, is pruned alike
            pruned.ccp_alpha = max(alpha, self.ccp_alpha)
        return pruned
