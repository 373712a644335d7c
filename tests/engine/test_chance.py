"""The charge for chance, against its definition, and what it is for."""

import numpy as np
import pytest
from scipy import sparse

import cartcore
from comparing import assert_same_splits
from oracle import CLASS_CRITERIA
from problems import CRITERIA, WAYS, Problem, make_target

WEIGHTS = {
    "none": lambda rng, y: np.ones(len(y)),
    "counts": lambda rng, y: rng.integers(1, 5, len(y)) * 1.0,
    "by class": lambda rng, y: np.where(y > y.min(), 0.7, 2.3),
    "continuous": lambda rng, y: rng.lognormal(size=len(y)),
}


def lasting_share(criterion, codes, y, w):
    """From every pair of different rows in a level."""
    pulls = (y[:, None] == np.unique(y)) * 1.0 if criterion in CLASS_CRITERIA else y[:, None]
    if criterion == "absolute_error":
        median = cartcore.DecisionTreeRegressor(criterion=criterion).fit(0 * pulls, y, w)
        pulls = np.sign(pulls - median.tree_.value[0])
    r = pulls - w @ pulls / w.sum()
    explained = real = variance = 0
    for level in np.unique(codes):
        own = codes == level
        weight, pairs = w[own].sum(), np.outer(w[own], w[own]) * (1 - np.eye(own.sum()))
        explained += ((w[own] @ r[own]) ** 2).sum() / weight
        if own.sum() > 1:
            real += weight * (pairs * (r[own] @ r[own].T)).sum() / pairs.sum()
            variance += 2 * weight**2 / pairs.sum()
    real -= 2 * np.sqrt(variance) * (explained - real) / len(np.unique(codes))
    return max(real / explained, 0)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("weights", WEIGHTS)
def test_a_subset_competes_with_the_lasting_share_of_its_gain(criterion, weights):
    shares = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        codes = np.r_[np.arange(180) % 15, np.arange(15, 25)]
        y = make_target(rng, criterion, rng.normal(size=25)[codes] * seed / 9, 3, rounded=False)
        w = WEIGHTS[weights](rng, y)
        params = {"criterion": criterion, "categorical_features": [0], "max_depth": 1}
        problem = Problem(codes[:, None], y, w, params)
        plain = problem.with_params(categorical_split="subset").fit().tree_
        shares.append(lasting_share(criterion, codes, y, w))
        lasting = plain.impurity[0] * plain.gain_share[0] * shares[-1]
        for factor in 0.999, 1.001:
            limited = problem.with_params(min_impurity_decrease=factor * lasting)
            tree = limited.fit(*WAYS[seed % len(WAYS)]).tree_
            assert (tree.node_count == 3) == (shares[-1] > 0 and factor < 1)
            assert tree.node_count == 1 or tree.gain_share[0] == pytest.approx(plain.gain_share[0])
    assert min(shares) == 0 < max(shares)


@pytest.mark.parametrize(("n_levels", "n_leaves"), [(12, 12), (13, 1)])
def test_names_offer_no_split_once_there_are_more_than_twelve(n_levels, n_leaves):
    X = np.arange(n_levels)[:, None]
    for model in cartcore.DecisionTreeRegressor(), cartcore.DecisionTreeClassifier():
        assert model.set_params(categorical_features=[0]).fit(X, X[:, 0]).get_n_leaves() == n_leaves


@pytest.mark.parametrize("criterion", CRITERIA)
def test_levels_that_decide_y_are_all_learnt(criterion):
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(40), rng.integers(2, 9, 40))
    y = rng.integers(1, 5, 40)[codes]
    problem = Problem(codes[:, None], y, None, {"criterion": criterion})
    assert (problem.with_params(categorical_features=[0]).fit().predict(problem.X) == y).all()


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("matrix", [np.array, sparse.csr_array])
def test_names_use_up_no_draw(criterion, matrix):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(200, 2)), rng.permutation(200)]
    y = make_target(rng, criterion, X[:, 0], 2, rounded=False)
    params = {"criterion": criterion, "max_features": 1, "random_state": 0}
    problem = Problem(matrix(X), y, rng.integers(1, 4, 200), params)
    expected = problem._replace(X=X * [1, 1, 0]).fit()
    for model in problem.with_params(categorical_features=[2]).fit_every_way():
        assert_same_splits(model, expected)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("factor", [2, 3, 0.25])
def test_scaling_the_weights_changes_no_split(criterion, factor):
    rng = np.random.default_rng(0)
    X = np.c_[rng.zipf(1.3, 600) % 200, rng.integers(0, 3, 600)]
    y = make_target(rng, criterion, rng.normal(size=200)[X[:, 0]] + X[:, 1], 2, rounded=True)
    problem = Problem(X, y, None, {"criterion": criterion, "categorical_features": [0]})
    expected = problem.fit()
    assert 0 in expected.tree_.feature
    for model in problem._replace(weights=np.full(600, factor)).fit_every_way():
        assert_same_splits(model, expected)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_merging_repeated_rows_changes_no_charge(weights):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 14, (20_000, 1))
    y = (rng.random(20_000) < 0.4 + X[:, 0] / 70) * 1
    params = {"criterion": "gini", "categorical_features": [0]}
    problem = Problem(X, y, WEIGHTS[weights](rng, y), params | {"max_depth": 1})
    plain = problem.with_params(categorical_split="subset").fit().tree_
    lasting = plain.impurity[0] * plain.gain_share[0]
    lasting *= lasting_share("gini", X[:, 0], y, problem.weights)
    for factor, n_leaves in (0.999, 2), (1.001, 1):
        for model in problem.with_params(min_impurity_decrease=factor * lasting).fit_every_way():
            assert model.get_n_leaves() == n_leaves


@pytest.mark.parametrize("n_codes", [800, 40_000])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_meaningless_codes_leave_a_forest_the_rate_of_a_rare_event(n_codes, criterion):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(6000, 2)), rng.integers(0, n_codes, 6000)]
    y = rng.random(6000) < 1 / (1 + np.exp(3.5 - 1.5 * X[:, 0]))
    forest = cartcore.RandomForestClassifier(
        20, criterion=criterion, categorical_features=[2], random_state=0
    )
    rate = forest.fit(X[:4000], y[:4000]).predict_proba(X[4000:])[:, 1].mean()
    assert rate == pytest.approx(y.mean(), rel=0.2)


@pytest.mark.parametrize("kind", ["DecisionTree", "RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("blemish", ["none", "copied rows", "gaps", "unknown", "namesakes"])
@pytest.mark.parametrize("matrix", [np.array, sparse.csr_array])
def test_names_are_never_split(kind, blemish, matrix):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(400, 2)), rng.permutation(400)]
    y = rng.random(400) < 0.1
    X[:60, 2] = {"gaps": np.nan, "unknown": 0, "namesakes": X[60:120, 2]}.get(blemish, X[:60, 2])
    if blemish == "copied rows":
        X[:60], y[:60] = X[60:120], y[60:120]
    model = getattr(cartcore, f"{kind}Classifier")(categorical_features=[2], random_state=0)
    assert model.fit(matrix(X), y).feature_importances_[2] == 0
    assert model.set_params(categorical_split="subset").fit(X, y).feature_importances_[2] > 0


def test_a_model_tree_judges_levels_by_its_residuals():
    rng = np.random.default_rng(0)
    codes = np.arange(600) % 20
    x = codes + rng.normal(size=600)
    y = x + rng.normal(size=600) / 10  # the levels differ in y, but the equation explains that
    model = cartcore.ModelTreeRegressor(max_depth=1, categorical_features=[1])
    assert model.fit(np.c_[x, codes], y).tree_.feature[0] == 0
    assert model.fit(np.c_[x, codes], y + codes % 2).tree_.feature[0] == 1
