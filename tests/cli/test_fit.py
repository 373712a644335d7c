"""The flags that set the problem reach the estimator, and the printed figures are the true ones."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import cartcore
from cartcore._criteria import CLASSIFICATION_CRITERIA, REGRESSION_CRITERIA
from cartcore.estimators import cross_validation


@pytest.fixture
def policies():
    rng = np.random.default_rng(0)
    x, years = rng.uniform(size=(2, 300)).round(3) + 0.01
    table = pd.DataFrame(
        {
            "x": x,
            "claims": rng.poisson(6 * x * years),
            "kind": np.where(rng.random(300) < x**2, "bad", "good"),
            "years": years,
            "w": rng.integers(1, 5, 300),
            "client": [f"c{n}" for n in rng.integers(0, 40, 300)],
        }
    )
    table.to_csv("all.csv", index=False)
    return table


@pytest.fixture
def fit(run, policies):
    """Fit on some columns of the policies. Gives the model, and the last line printed."""

    def fit_columns(columns, *flags):
        policies[columns.split()].to_csv("t.csv", index=False)
        last = run("fit", "t.csv", "-o", "model", *flags).out.splitlines()[-1]
        return cartcore.load("model"), last

    return fit_columns


def figures(line):
    """The numbers after the colon, with percentages as shares."""
    found = re.findall(r"(\d[\d.]*)(%?)", line.split(": ")[1])
    return [float(number) / (100 if percent else 1) for number, percent in found]


def test_weights_groups_costs_and_pruning_flags_reach_the_estimator(fit, policies):
    flags = "--weight W --group client --cost bad:good=3 --class-weight balanced --risk error"
    model, line = fit("x kind w client", *flags.split(), "--rule", "min", "--shrinkage", "cv")
    tree = cartcore.DecisionTreeClassifier(class_weight="balanced", costs={("bad", "good"): 3})
    expected = cartcore.PrunedTreeCV(tree, rule="min", risk="error", shrinkage="cv")
    expected.fit(policies[["x"]], policies["kind"], policies["w"], policies["client"])
    assert cartcore.export_text(model) == cartcore.export_text(expected)
    table, chosen = expected.cv_table_, expected.cv_table_["alpha"] == expected.alpha_
    truth = [table["cv_risk"][chosen].item(), table["cv_se"][chosen].item(), 0.5]
    assert figures(line)[:3] == pytest.approx(truth, rel=1e-3)


def test_the_held_out_error_and_auc_are_those_of_refitted_folds(fit, policies, monkeypatch):
    X, y = policies[["x"]], policies["kind"]
    folds = [(np.arange(150), np.arange(150, 300)), (np.arange(150, 300), np.arange(150))]
    monkeypatch.setattr(cross_validation, "make_folds", lambda *_: iter(folds))
    model, line = fit("x kind")
    alphas = model.cv_table_["alpha"]
    alpha = np.sqrt(model.alpha_ * alphas[alphas > model.alpha_][0])
    mistakes, aucs, pairs = [], [], []
    for train, test in folds:
        tree = cartcore.DecisionTreeClassifier().fit(X.iloc[train], y[train]).prune(alpha)
        mistakes.append(1 - tree.score(X.iloc[test], y[test]))
        aucs.append(metrics.roc_auc_score(y[test], tree.predict_proba(X.iloc[test])[:, 1]))
        pairs.append(y[test].value_counts().prod())
    error, _, guessed, auc = figures(line)
    truth = [np.mean(mistakes), np.mean(y == "bad"), np.average(aucs, weights=pairs)]
    assert [error, guessed, auc] == pytest.approx(truth, abs=6e-4)


def test_a_test_file_is_weighed_too(fit, policies):
    model, line = fit("x kind w", "--weight", "w", "--test", "all.csv", "--prune", "all.csv")
    X, y, w = policies[["x"]], policies["kind"], policies["w"]
    auc = metrics.roc_auc_score(y, model.predict_proba(X)[:, 1], sample_weight=w)
    truth = [1 - model.score(X, y, w), 300, np.average(y == "bad", weights=w), auc]
    assert figures(line) == pytest.approx(truth, abs=6e-4)


def test_exposure_fits_a_poisson_rate(fit, policies):
    model, line = fit("x claims years w", "--exposure", "years", "--weight", "w", "--test", "t.csv")
    X, rate = policies[["x"]], policies["claims"] / policies["years"]
    weights = policies["years"] * policies["w"]
    tree = cartcore.DecisionTreeRegressor(criterion="poisson")
    predicted = cartcore.PrunedTreeCV(tree).fit(X, rate, weights).predict(X)
    assert model.get_n_leaves() > 1
    assert model.predict(X) == pytest.approx(predicted)
    error, guessed = (
        metrics.mean_poisson_deviance(rate, each, sample_weight=weights)
        for each in (predicted, np.full(300, np.average(rate, weights=weights)))
    )
    assert figures(line) == pytest.approx([error, 300, guessed], rel=1e-3)


def test_a_model_tree_is_set_against_the_mean_and_not_against_one_equation(fit, policies):
    _, line = fit("claims x", "--task", "linear")
    assert figures(line)[1] == pytest.approx(policies["x"].std(ddof=0), rel=1e-3)


@pytest.mark.parametrize("criterion", CLASSIFICATION_CRITERIA + REGRESSION_CRITERIA)
def test_a_criterion_implies_its_task(fit, criterion):
    model, _ = fit("x w", "--criterion", criterion)
    assert model.estimator.criterion == criterion
    assert hasattr(model, "classes_") == (criterion in CLASSIFICATION_CRITERIA)


@pytest.mark.parametrize(
    ("labels", "cost", "pair"),
    [
        (("0", "1"), "1:0=4", (1, 0)),
        (("-1", "1"), "-1:1.0=4", (-1, 1)),
        (("9:30", "a=b"), "9:30:a=b=4", ("9:30", "a=b")),
        (("Yes", "No"), "yes:no=4", ("Yes", "No")),
    ],
)
def test_a_cost_finds_its_classes(run, labels, cost, pair):
    Path("t.csv").write_text("x,y\n" + "1,{}\n2,{}\n".format(*labels) * 2)
    run("fit", "t.csv", f"--cost={cost}", "--prune", "none", "-o", "model")
    assert cartcore.load("model").costs == {pair: 4}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", cartcore.TunedForestClassifier()),
        ("--forest random", cartcore.RandomForestClassifier(oob_score=True)),
        ("--max-depth 3", cartcore.RandomForestClassifier(oob_score=True, max_depth=3)),
        ("--forest extra", cartcore.ExtraTreesClassifier(oob_score=True, bootstrap=True)),
    ],
)
def test_a_forest_is_scored_out_of_bag_and_predicts_from_its_file(
    run, fit, policies, flags, expected
):
    model, line = fit("x years kind", "--trees", 30, *flags.split())
    X, y = policies[["x", "years"]], policies["kind"]
    expected.set_params(n_estimators=30, random_state=0).fit(X, y)
    auc = metrics.roc_auc_score(y, expected.oob_decision_function_[:, 1])
    truth = [1 - expected.oob_score_, 300, np.mean(y == "bad"), auc]
    assert figures(line) == pytest.approx(truth, abs=6e-4)
    shown = re.search(r"(\S+) ± +(\S+)  x\n", run("show", "model").out).groups()
    truth = [cartcore.oob_importances(expected, X, y)[key][0] for key in ("importance", "se")]
    assert list(map(float, shown)) == pytest.approx(truth, abs=1e-4)
    run("predict", "model", "all.csv", "--proba", "--leaf", "-o", "out.parquet")
    answers = pd.read_parquet("out.parquet")
    assert answers["p_bad"].tolist() == expected.predict_proba(X)[:, 0].tolist()
    assert answers["leaf_29"].tolist() == model.apply(X)[:, 29].tolist()
    assert "is a forest" in run("show", "model", "--format", "rules", status=1).err


def test_a_tuned_forest_takes_groups_costs_and_class_weights(fit, policies):
    flags = "--trees 20 --weight w --group client --cost bad:good=3 --class-weight balanced"
    model, line = fit("x kind w client", *flags.split())
    X, y, w = policies[["x"]], policies["kind"], policies["w"]
    expected = cartcore.TunedForestClassifier(
        20, class_weight="balanced", costs={("bad", "good"): 3}, random_state=0
    ).fit(X, y, w, policies["client"])
    assert model.predict_proba(X) == pytest.approx(expected.predict_proba(X))
    assert model.predict(X).tolist() == expected.predict(X).tolist()
    says_bad = expected.oob_decision_function_[:, 0] >= 0.25
    cost = np.where(y == "bad", 3 * ~says_bad, says_bad)
    balanced = w / w.groupby(y).transform("sum")
    assert figures(line)[0] == pytest.approx(np.average(cost, weights=balanced), rel=1e-3)


def test_a_tuned_forest_of_rates_beats_guessing(fit, policies):
    model, line = fit("x claims years", "--exposure", "years", "--forest", "tuned")
    rows = policies[["x"]], policies["claims"] / policies["years"], policies["years"]
    expected = cartcore.TunedForestRegressor(criterion="poisson", random_state=0).fit(*rows)
    assert model.predict(rows[0]) == pytest.approx(expected.predict(rows[0]))
    error, _, guessed = figures(line)
    truth = metrics.mean_poisson_deviance(rows[1], expected.oob_prediction_, sample_weight=rows[2])
    assert error == pytest.approx(truth, rel=1e-3)
    assert error < guessed


def test_a_quantile_forest_regresses_few_values_and_predicts_intervals(run, fit, policies):
    model, _ = fit("x w", "--forest", "quantile", "--trees", 30)
    run("predict", "model", "all.csv", "--quantiles", "0.05,.95,1", "-o", "out.csv")
    answers = pd.read_csv("out.csv")[["q_0.05", "q_0.95", "q_1"]].to_numpy()
    assert (answers == model.predict_quantiles(policies[["x"]], [0.05, 0.95, 1])).all()
    assert "from 0 to 1" in run("predict", "model", "t.csv", "--quantiles", "5,95", status=2).err
    fit("x years", "--trees", 5)
    assert "--forest quantile" in run("predict", "model", "t.csv", "--quantiles", 1, status=1).err


def test_a_forest_that_was_fitted_again_loses_the_importances_of_its_file(run, fit, policies):
    model, _ = fit("x years kind", "--trees", 10)
    cartcore.save(model, "model")
    assert "shuffled" in run("show", "model").out
    cartcore.save(model.fit(policies[["x", "years"]], policies["w"]), "model")
    assert f"{model.feature_importances_[0]:.1%}  x\n" in run("show", "model").out


@pytest.mark.filterwarnings("default::UserWarning")
@pytest.mark.parametrize("drawn", [1, 1.0, 0.5, "log2"])
def test_columns_are_drawn_by_number_share_or_rule(run, drawn):
    Path("t.csv").write_text("x,z,y\n1,2,a\n2,1,b\n")
    run("fit", "t.csv", "--prune", "none", "--max-features", drawn, "-o", "model")
    assert repr(cartcore.load("model").max_features) == repr(drawn)


def test_a_small_forest_is_scored_on_the_rows_that_it_left_out(fit, policies):
    model, line = fit("x years", "--trees", 2)
    model.fit(policies[["x"]], policies["years"])  # the file has no out-of-bag predictions
    errors = (model.oob_prediction_ - policies["years"]).dropna()
    assert len(errors) < 300
    assert figures(line)[:2] == pytest.approx([np.sqrt(np.mean(errors**2)), len(errors)], rel=1e-3)


@pytest.mark.filterwarnings("default::UserWarning")
def test_heavy_rows_do_not_silently_escape_the_out_of_bag_error(run):
    rows = "".join(f"{x},{int(x < 4)},{1 if x else 99}\n" for x in range(100))
    Path("t.csv").write_text(f"x,y,w\n{rows}")
    flags = "fit", "t.csv", "--target", "y", "--trees", 40, "--forest", "random"
    assert "of 100 rows, classes balanced" in run(*flags, "--class-weight", "balanced").out
    assert "unknown, since every tree drew the rows of most" in run(*flags, "--weight", "w").out
    Path("t.csv").write_text(f"x,y,w\n{rows}".replace("0,1,99", "0,0,99"))
    assert "omits 50.0% of the weight" in run(*flags, "--weight", "w").out


def test_rows_of_weight_zero_are_absent(run):
    Path("t.csv").write_text("x,y,w\n1,a,1\n2,c,0\n3,b,2\n")
    assert "1 row whose 'w' is 0" in run("fit", "t.csv", "--weight", "w", "-o", "model").err
    assert cartcore.load("model").classes_.tolist() == ["a", "b"]


def test_a_long_tree_is_cut_to_a_screenful(run, policies):
    result = run("fit", "all.csv", "--target", "x", "--prune", "none", "-o", "model")
    assert 20 < len(result.out.splitlines()) <= 45
    depth = re.search(r"--max-depth (\d+)", result.err)[1]
    assert "not shown" in result.out
    assert "not shown" not in run("show", "model", "--max-depth", depth).out


def test_a_long_list_of_levels_is_counted(run):
    Path("t.csv").write_text("x,y\n" + "".join(f"town{n},{n % 2}\n" for n in range(60)) * 5)
    assert "and 18 more}" in run("fit", "t.csv", "--categorical-split", "subset").out


@pytest.mark.parametrize(
    ("labels", "flags", "reason"),
    [
        ("aaaa", "", "every row has the same 'y'"),
        ("aabb", "--min-samples-leaf 3", "limits on growth"),
        ("ab" * 10, "", "no split predicted held-out rows better"),
        ("ab" * 10, "--risk error", "--risk impurity"),
        ("aabb", "--prune other.csv", "rows of --prune"),
        ("aaaaaaaaaaabbabbaaaa", "--rule 1se", "--rule min"),
    ],
)
def test_one_leaf_is_explained(run, labels, flags, reason):
    Path("t.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in enumerate(labels)))
    Path("other.csv").write_text("x,y\n0,a\n3,a\n")
    assert re.search(f"one leaf because .*{reason}", run("fit", "t.csv", *flags.split()).out)


def test_a_rare_class_gets_its_split_and_a_note(run):
    rows = "".join(f"{x // 200},{int(x >= 200 and x % 4 == 0)}\n" for x in range(400))
    Path("t.csv").write_text(f"speed,claim\n{rows}")
    result = run("fit", "t.csv")
    assert "speed <= 0.5" in result.out
    assert "every leaf predicts 0" in result.err


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--weight gap", 1, "line 3, column 'gap': a weight cannot be missing"),
        ("--weight low", 1, "line 2, column 'low' (and 1 more row): a weight must be finite"),
        ("--weight label", 1, "line 2, column 'label': 'a' is not a number"),
        ("--weight zero", 1, "only rows whose 'zero' is 0"),
        ("--weight y --target y", 1, "the target 'y' cannot be"),
        ("--exposure zero", 1, "line 3, column 'zero' (and 1 more row): an exposure of 0"),
        ("--group gap", 1, "line 3, column 'gap': a group cannot be missing"),
        ("--group zero", 1, "two groups in 'zero'"),
        ("--group label --prune none", 1, "--group needs --prune cv"),
        ("--criterion poisson --target low", 1, "line 2, column 'low' (and 1 more row)"),
        ("--criterion gini --task linear", 1, "--criterion is squared_error"),
        ("--criterion gini --exposure x", 1, "--exposure is for numbers"),
        ("--criterion gini --task regression", 1, "--criterion gini is for classes"),
        ("--criterion poisson --task classification", 1, "--criterion poisson is for numbers"),
        ("--class-weight balanced --target x", 1, "for classes, and 'x' is taken for numbers"),
        ("--risk error --target x", 1, "--risk error is for classes"),
        ("--cost 0:7=2", 1, "'0:7' does not name one pair of classes; those of 'y' are 0, 1"),
        ("--cost 0:1=2 --cost 0:1=3", 1, "'0:1' two costs"),
        ("--cost 0:1=-2", 2, "'-2' is not a finite number"),
        ("--cost 5", 2, "'5' is not TRUE:PREDICTED=COST"),
        ("--shrinkage nan", 2, "'nan' is not cv or a finite number"),
        ("--trees 0", 2, "'0' is not a number of trees"),
        ("--max-features half", 2, "'half' is not a number, a share, sqrt or log2"),
        ("--seed -1", 2, "'-1' is not a whole number"),
        ("--forest extra --group label", 1, "--group needs a tuned forest"),
        ("--trees 5 --max-depth 2 --cost 0:1=2", 1, "which cannot go with --max-depth"),
        ("--forest tuned --max-features 1", 1, "--max-features is for other forests"),
        ("--forest quantile --criterion gini", 1, "--forest quantile is for numbers"),
        ("--forest random --rule min", 1, "--rule is for a single tree"),
        ("--trees 5 --prune cv", 1, "--prune cv is for a single tree"),
        ("--categorical-split all", 2, "'all' is not"),
    ],
)
def test_a_bad_value_is_named(run, flags, status, message):
    Path("t.csv").write_text(
        "x,gap,low,zero,label,y\n1,1,-1,0,a,0\n2,,-2,0,b,1\n3,2,1,0,a,1\n4,2,1,0,a,0\n"
    )
    assert message in run("fit", "t.csv", *flags.split(), status=status).err.splitlines()[-1]
