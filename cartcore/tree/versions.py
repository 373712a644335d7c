"""The version of a saved model, and the one upgrade that opens those of earlier releases."""

import re
from typing import Any, Self

import numpy as np

from cartcore.tree.forest_state import pack_trees
from cartcore.tree.nodes import Tree
from cartcore.tree.packing import PackedTree
from cartcore.tree.state import State, require, take_array, unpack, unpack_labels, unpack_tree

VERSION = 3

_TIME_LEVEL = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d+)?)?)?")


class VersionedPickle:
    """Pickles an estimator's fitted record as versioned state, and the rest as it is.

    So the only name of cartcore's in a pickle is the estimator's class.
    """

    def __getstate__(self: Any) -> State:
        attributes = dict(vars(self))
        model = attributes.pop("_state", None)
        fitted = model and model.pack()
        return {"version": VERSION, "attributes": attributes, "fitted": fitted}

    def __setstate__(self: Any, state: State) -> None:
        state = upgrade(state)
        vars(self).update(state["attributes"])
        if state["fitted"] is not None:
            self._restore(state["fitted"])

    def __copy__(self) -> Self:
        """A fitted record is immutable, so a copy shares it, unchecked."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin


def upgrade(saved: State) -> State:
    """A file's document or a pickle's state, as this version has it. Nothing is left out.

    Both 0.1.0 and 0.2.0 wrote version 1, the first with fewer keys. `saved` is used up.
    """
    if "estimator" in saved and "format" not in saved:  # a pickled PrunedTreeCV had no version
        names = "best_estimator", "full_estimator", "alpha", "cv_table"
        choice = {name: saved.pop(f"{name}_", None) for name in names}
        fitted = None if choice["alpha"] is None else choice
        return {"version": VERSION, "attributes": saved, "fitted": fitted}
    if saved["version"] == VERSION:
        return saved
    if saved["version"] not in (1, 2):
        raise ValueError(
            f"the model has format version {saved['version']!r}, but this cartcore reads versions "
            f"up to {VERSION}. Upgrade cartcore to open it."
        )

    if "attributes" in saved:  # a pickle
        saved["attributes"].pop("classes_", None)  # 0.1.0 had them here as well as in "fitted"
        models = [saved["fitted"]]
    elif "estimator" in saved:  # the file of a PrunedTreeCV
        models = [saved["best_estimator"], saved.setdefault("full_estimator", None)]
    else:
        models = [saved]
    for model in filter(None, models):
        if saved["version"] == 1:
            _complete(model)
        if "trees" in model:
            model["trees"] = _pack_whole(model)
    return saved | {"version": VERSION}


def _complete(model: State) -> None:
    """Add what version 2 added."""
    for column in model["columns"]:
        column.setdefault("level_type", _guess_level_type(column["levels"]))
        column["omitted_levels"] = None
    for sampling in model.get("samplings", ()):
        sampling["is_weighted"] = sampling["weights"] is not None
    if "tree" in model and model["tree"].get("saw_missing") is None:  # fitted by 0.1.0
        model["tree"]["threshold"] = _cut_booleans_at_half(model)
        model["tree"]["saw_missing"] = _infer_gaps(unpack(model)[0])


def _pack_whole(forest: State) -> State:
    """Before version 3, a forest held each tree's own arrays. They all come back bit for bit."""
    labels, packed = unpack_labels(forest), []
    for saved in forest["trees"]:
        tree = unpack_tree(saved, *labels)
        require(tree.equations is None and tree.costs is None, "trees")
        packed.append(PackedTree.of(tree))
    require(len({tree.shape for tree in packed}) == 1, "trees")
    return pack_trees(packed)


def _guess_level_type(levels: list[Any]) -> str:
    are_times = levels and all(_TIME_LEVEL.fullmatch(str(level)) for level in levels)
    return "datetime" if are_times else "plain"


def _cut_booleans_at_half(model: State) -> np.ndarray:
    """The thresholds. 0.1.0 cut booleans between their bytes, such as 0 and 255."""
    feature = take_array(model["tree"], "feature", np.int32, None)
    threshold = take_array(model["tree"], "threshold", np.float64, len(feature))
    booleans = [at for at, column in enumerate(model["columns"]) if column["kind"] == "boolean"]
    between_bytes = np.isin(feature, booleans) & (threshold >= 1) & (threshold < 255)
    return np.where(between_bytes, 0.5, threshold)


def _infer_gaps(tree: Tree) -> np.ndarray:
    """`saw_missing`, as far as the tree shows it.

    A split that met no gap sends gaps to its heavier child. So one that does otherwise met some,
    and so did the splits on its feature above it.
    """
    splits, weights = np.flatnonzero(tree.feature >= 0), tree.weighted_n_node_samples
    is_left_heavier = weights[tree.children_left] > weights[tree.children_right]
    learned = (is_left_heavier != tree.missing_go_to_left)[splits]
    # Ordered by feature and then by node, the splits on one feature in one subtree are a range.
    first = tree.feature[splits] * np.int64(tree.node_count)
    keys = np.sort((first + splits)[learned])
    start, stop = keys.searchsorted([first + splits, first + tree.subtree_ends(splits)])
    saw_missing = np.zeros(tree.node_count, np.uint8)
    saw_missing[splits] = start < stop
    return saw_missing
