import pickle
from dataclasses import replace

import numpy as np
import pytest
import sklearn.tree
from scipy.sparse import csr_matrix

import cartcore
from cartcore.cluster.grafting import graft
from cartcore.pruning.subtrees import subtree
from cartcore.tree.conditions import conditions_to, leaf_conditions, path_to, walk
from specimens import chain, fit_on_noise, mixed_table


def with_records(model):
    tree = model.tree_
    gaps = (tree.feature >= 0).astype(np.uint8)
    return model._with_tree(replace(tree, observed_value=tree.value + 1, saw_missing=gaps))


def test_a_walk_visits_each_node_with_the_condition_that_its_parent_gave_it():
    model = fit_on_noise("classes", mixed_table(0))
    tree, schema = model.tree_, model.schema_
    visits = list(walk(tree, schema))
    assert [visit.node for visit in visits] == list(range(tree.node_count))
    assert [visit.depth for visit in visits] == tree.depths().tolist()
    for visit in visits:
        assert all(visits[child].condition == asked for child, asked in visit.branches)
    for leaf, conditions in leaf_conditions(tree, schema):
        assert conditions == conditions_to(tree, schema, leaf)


def test_a_subtree_ends_after_its_last_descendant():
    tree = fit_on_noise("regression", mixed_table(0, 40)).tree_
    nodes = np.arange(tree.node_count)
    sizes = np.bincount(np.concatenate([path_to(tree, node) for node in nodes]))
    assert np.array_equal(tree.subtree_ends(nodes), nodes + sizes)


@pytest.mark.parametrize("kind", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
@pytest.mark.parametrize("outputs", [0, slice(None)])
def test_the_tree_answers_as_scikit_learns_does(kind, outputs):
    X = np.float32([[0], [1], [2], [3], [4], [5]])
    y = np.array([[0, 0], [0, 0], [0, 0], [1, 1], [1, 1], [2, 1]])[:, outputs]
    ours, theirs = (getattr(home, kind)().fit(X, y).tree_ for home in (cartcore, sklearn.tree))
    assert ours.n_classes.tolist() == theirs.n_classes.tolist()
    assert ours.compute_node_depths().tolist() == theirs.compute_node_depths().tolist()
    for rows in X, csr_matrix(X):
        assert ours.apply(rows).tolist() == theirs.apply(rows).tolist()


def test_the_records_for_readers_survive_saving_pruning_and_grafting(tmp_path):
    model = with_records(chain(3))
    cartcore.save(model, tmp_path / "model")
    for tree in (
        cartcore.load(tmp_path / "model").tree_,
        pickle.loads(pickle.dumps(model)).tree_,
        subtree(model.tree_, np.arange(7) < 2),
        graft(model.tree_, {0: model.tree_}),
    ):
        assert np.array_equal(tree.observed_value, tree.value + 1)
        assert np.array_equal(tree.saw_missing, tree.feature >= 0)
    assert graft(model.tree_, {0: chain(1).tree_}).observed_value is None
