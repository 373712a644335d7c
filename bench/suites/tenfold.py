"""Every public feature, through Python and through the command, at n rows and at ten times n."""

import io
import pickle
import warnings
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import cartcore
from cartcore import DecisionTreeClassifier, DecisionTreeRegressor, PrunedTreeCV
from cartcore.cli.main import main
from generated import NUMBERS, orders, word_counts
from session import Session
from timing import Job

ROWS = 10_000
TREES = 8


class Sample:
    """The table at one size, the models that the calls need, and the files that the command reads.

    The trees are fully grown, so they too are about ten times as large in the larger sample.
    """

    def __init__(self, rows: int, folder: Path) -> None:
        table, held_out = orders(rows), orders(rows, seed=1)
        self.rows, self.folder = rows, folder
        self.X, self.new = (t[[*NUMBERS, "region", "shop", "day"]] for t in (table, held_out))
        self.numbers, self.ids = table[NUMBERS], table[["customer"]].astype("category")
        self.amount, self.new_amount = table["amount"], held_out["amount"]
        self.grade, self.new_grade = table["grade"], held_out["grade"]
        self.late, self.weights = table["late"], table["weight"]
        self.words = word_counts(rows // 4, words=2000)

        self.tree = DecisionTreeClassifier().fit(self.X, self.grade)
        self.regressor = DecisionTreeRegressor(min_samples_leaf=5).fit(self.X, self.amount)
        self.numeric = DecisionTreeClassifier().fit(self.numbers, self.grade)
        self.by_id = DecisionTreeRegressor(max_depth=4).fit(self.ids, self.amount)
        self.curve = DecisionTreeRegressor().fit(self.X[["price"]], self.amount)
        self.shallow = DecisionTreeClassifier(max_depth=6).fit(self.X, self.grade)
        self.sparse = DecisionTreeClassifier().fit(self.words.X, self.words.y)
        self.linear = cartcore.ModelTreeRegressor().fit(self.X, self.amount)
        self.forest = cartcore.RandomForestClassifier(TREES, random_state=0).fit(self.X, self.grade)
        self.search = PrunedTreeCV(DecisionTreeClassifier(), cv=3).fit(self.X, self.grade)

        folder.mkdir()
        for name in "tree", "linear", "forest":
            cartcore.save(getattr(self, name), folder / name)
        table.to_parquet(folder / "orders.parquet")
        held_out.to_parquet(folder / "new.parquet")
        for name in "orders.csv", "orders.csv.gz":
            table.to_csv(folder / name, index=False)
        held_out.to_csv(folder / "new.csv", index=False)
        table.to_csv(
            folder / "german.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y"
        )


Call = Callable[[Sample], Any]


def fit(kind: str, target: str = "grade", **params: Any) -> Call:
    """The estimator is looked up late, so that a build which lacks it can run the other suites."""
    return lambda s: getattr(cartcore, kind)(**params).fit(s.X, getattr(s, target))


def draw(plot: Callable[..., Any], *arguments: Any) -> None:
    """Most of a picture's time goes into rendering it, which waits until it is saved."""
    from matplotlib.figure import Figure

    figure = Figure()
    plot(*arguments, ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="png")


def command(line: str) -> Call:
    """Runs in this process, because the time that Python takes to start would hide the growth."""

    def run(sample: Sample) -> None:
        notes = io.StringIO()
        with (
            chdir(sample.folder),
            open("printed", "w", encoding="utf-8") as printed,
            redirect_stdout(printed),
            redirect_stderr(notes),
        ):
            status = main(line.split())
        if status:
            raise RuntimeError(notes.getvalue())

    return run


def fit_command(flags: str, target: str = "grade", data: str = "orders.parquet") -> Call:
    others = (f"--ignore {name}" for name in ("grade", "amount", "late") if name != target)
    return command(f"fit {data} --target {target} {' '.join(others)} --jobs 1 {flags}")


FITS: dict[str, Call] = {
    **{name: fit("DecisionTreeClassifier", criterion=name) for name in ("gini", "entropy")},
    **{
        name.replace("_", "-"): fit("DecisionTreeRegressor", "amount", criterion=name)
        for name in ("squared_error", "absolute_error", "poisson", "gamma")
    },
    "two-classes": fit("DecisionTreeClassifier", "late"),
    "two-outputs": lambda s: DecisionTreeRegressor().fit(s.X, np.c_[s.amount, s.weights]),
    "weights": lambda s: DecisionTreeClassifier().fit(s.X, s.grade, s.weights),
    "class-weights": fit("DecisionTreeClassifier", class_weight="balanced"),
    "costs": fit("DecisionTreeClassifier", costs={("low", "high"): 5}),
    "one-vs-rest": fit("DecisionTreeClassifier", categorical_split="one_vs_rest"),
    "ids": lambda s: DecisionTreeRegressor(max_depth=4).fit(s.ids, s.amount),
    "monotonic": fit("DecisionTreeRegressor", "amount", monotonic_cst={"price": 1}),
    "best-first": lambda s: DecisionTreeRegressor(max_leaf_nodes=s.rows // 10).fit(s.X, s.amount),
    "sorted": fit("DecisionTreeClassifier", search="sorted"),
    "ccp-alpha": fit("DecisionTreeClassifier", ccp_alpha=1e-4),
    "sparse": lambda s: DecisionTreeClassifier().fit(s.words.X, s.words.y),
    "extra-tree-classifier": fit("ExtraTreeClassifier", random_state=0),
    "extra-tree-regressor": fit("ExtraTreeRegressor", "amount", random_state=0),
    "model-tree": fit("ModelTreeRegressor", "amount"),
    "cv": lambda s: PrunedTreeCV(DecisionTreeClassifier()).fit(s.X, s.grade),
    "cv-shrinkage": lambda s: PrunedTreeCV(DecisionTreeRegressor(), cv=3, shrinkage="cv").fit(
        s.X, s.amount
    ),
    "cv-model-tree": lambda s: PrunedTreeCV(cartcore.ModelTreeRegressor(), cv=3).fit(s.X, s.amount),
    **{
        name: fit(
            forest, target, n_estimators=TREES, bootstrap=True, oob_score=True, random_state=0
        )
        for name, forest, target in [
            ("forest-classifier", "RandomForestClassifier", "grade"),
            ("forest-regressor", "RandomForestRegressor", "amount"),
            ("extra-trees-classifier", "ExtraTreesClassifier", "grade"),
            ("extra-trees-regressor", "ExtraTreesRegressor", "amount"),
        ]
    },
    "best-split": lambda s: cartcore.best_split(s.X, s.grade, criterion="gini"),
    "split-profile": lambda s: cartcore.split_profile(s.X["price"], s.grade, criterion="gini"),
}
CALLS: dict[str, Call] = {
    "predict": lambda s: s.tree.predict(s.new),
    "predict-proba": lambda s: s.tree.predict_proba(s.new),
    "predict-ids": lambda s: s.by_id.predict(s.ids),
    "predict-sparse": lambda s: s.sparse.predict(s.words.X),
    "predict-model-tree": lambda s: s.linear.predict(s.new),
    "predict-forest": lambda s: s.forest.predict(s.new),
    "score": lambda s: s.tree.score(s.new, s.new_grade),
    "apply": lambda s: s.tree.apply(s.new),
    "decision-path": lambda s: s.tree.decision_path(s.new),
    "decision-path-forest": lambda s: s.forest.decision_path(s.new),
    "importances-forest": lambda s: s.forest.feature_importances_,
    "pruning-path": lambda s: s.regressor.pruning_path(),
    "prune": lambda s: s.tree.prune(1e-4, risk="error"),
    "prune-to-size": lambda s: s.regressor.prune(n_leaves=20),
    "prune-reduced-error": lambda s: s.tree.prune_reduced_error(s.new, s.new_grade),
    "prune-merge-leaves": lambda s: s.regressor.prune_reduced_error(
        s.new, s.new_amount, method="merge_leaves"
    ),
    # SHAP's work is rows times leaves, so each case lets one of them grow.
    "shap-rows": lambda s: cartcore.shap_values(s.shallow, s.new),
    "shap-forest-leaves": lambda s: cartcore.shap_values(s.forest, s.new[:20]),
    "rules": lambda s: str(cartcore.rules(s.tree)),
    "explain": lambda s: str(cartcore.explain(s.tree, s.new[:1])),
    "leaf-table": lambda s: cartcore.leaf_table(s.tree, s.new, s.new_grade),
    "alternatives": lambda s: cartcore.alternatives(s.tree, s.X, s.grade),
    "text": lambda s: cartcore.export_text(s.tree, max_depth=None),
    "graphviz": lambda s: cartcore.export_graphviz(s.tree),
    "html": lambda s: cartcore.export_html(s.tree),
    "sql": lambda s: cartcore.export_sql(s.tree),
    "sql-ids": lambda s: cartcore.export_sql(s.by_id, "postgresql"),
    "onnx": lambda s: cartcore.export_onnx(s.tree),
    "onnx-ids": lambda s: cartcore.export_onnx(s.by_id),
    "onnx-forest": lambda s: cartcore.export_onnx(s.forest),
    "to-sklearn": lambda s: cartcore.to_sklearn(s.numeric, s.numbers),
    "plot-tree": lambda s: draw(cartcore.plot_tree, s.tree, 3),
    "plot-fit": lambda s: draw(cartcore.plot_fit, s.curve, s.X["price"], s.amount),
    "plot-pruning": lambda s: draw(cartcore.plot_pruning, s.search),
    "save": lambda s: cartcore.save(s.tree, s.folder / "saved"),
    "save-forest": lambda s: cartcore.save(s.forest, s.folder / "saved"),
    "load": lambda s: cartcore.load(s.folder / "tree"),
    "load-forest": lambda s: cartcore.load(s.folder / "forest"),
    "pickle": lambda s: pickle.loads(pickle.dumps(s.tree)),
    "pickle-forest": lambda s: pickle.loads(pickle.dumps(s.forest)),
}
COMMANDS: dict[str, Call] = {
    "fit-default": fit_command("-o saved", data="orders.csv"),
    "fit-parquet": fit_command("--prune none"),
    "fit-csv": fit_command("--max-depth 3 --prune none", data="orders.csv"),
    "fit-gzip": fit_command("--max-depth 3 --prune none", data="orders.csv.gz"),
    "fit-german": fit_command("--max-depth 3 --prune none", data="german.csv"),
    "fit-prune-test": fit_command("--prune new.csv --test new.parquet", "amount"),
    "fit-linear": fit_command("--task linear --folds 3", "amount"),
    "fit-exposure": fit_command("--exposure weight --shrinkage cv --folds 3", "amount"),
    "fit-weights": fit_command("--weight weight --class-weight balanced --folds 3", "late"),
    "fit-cost-group": fit_command("--cost low:high=5 --risk error --group customer --folds 3"),
    "fit-categorical": fit_command("--categorical customer --max-leaf-nodes 20 --folds 3", "late"),
    "fit-forest": fit_command(f"--forest random --trees {TREES}"),
    "predict-csv": command("predict tree new.csv"),
    "predict-columns": command("predict tree new.csv --proba --leaf --keep shop -o out.csv"),
    "predict-parquet": command("predict linear new.parquet --keep day -o out.parquet"),
    "predict-forest": command("predict forest new.parquet --proba -o out.csv.gz"),
    **{
        f"show-{form}": command(f"show tree --format {form}")
        for form in ("text", "rules", "table", "html", "sql")
    },
    "show-onnx": command("show tree --format onnx -o shown.onnx"),
    "show-plot": command("show tree --max-depth 3 --plot shown.svg"),
}
CASES = {
    f"{group}/{name}": call
    for group, calls in {"fit": FITS, "call": CALLS, "command": COMMANDS}.items()
    for name, call in calls.items()
}


def tenfold(bench: Session) -> None:
    """every feature, in Python and as a command, on 100,000 mixed rows beside 10,000"""
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB")  # so few trees leave some
        sample = cache(lambda rows: Sample(rows, Path(folder, str(rows))))
        for (call,) in bench.each(CASES):
            small, large = sample(bench.rows(ROWS)), sample(10 * bench.rows(ROWS))
            call(small)  # so that no timing holds an import
            more, fewer = bench.measure(
                Job("10n rows", partial(call, large)), Job("n rows", partial(call, small))
            )
            bench.cost(more, fewer)  # n log n gives about 13, and a quadratic step 100
