"""Results as the Markdown tables of the docs. Each leaves out what the results lack."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import median

from generated import KINDS, SIZE
from pictures import digits
from results import Ratio, Results, matches

TREE_SPEED = "cartcore auto: speed over scikit-learn"
FOREST_SPEED = "cartcore: speed over scikit-learn"
LIBRARIES = {
    "cartcore auto": "cartcore",
    "scikit-learn": "scikit-learn",
    "xgboost": "XGBoost, exact",
    "ydf": "YDF",
    "lightgbm": "LightGBM, approximate",
}
VARIANTS = {
    "lightgbm, bins made": "LightGBM's tree alone",
    "cartcore sorted": 'cartcore, `search="sorted"`',
}
DEPTHS = {"depth-8": "Depth 8", "full": "Fully grown"}
GROUPS = {"tuned on": True, "never tuned on": False}
N_WEAKEST = 4


def markdown(header: list[str], rows: Iterable[list[str]], n_labels: int = 1) -> str:
    """A table without the rows and the columns that hold no figure."""
    filled = [row for row in rows if any(row[n_labels:])]
    if not filled:
        return ""
    columns = [at for at in range(len(header)) if any(row[at] for row in filled)]
    lines = [header, ["---"] * len(header), *filled]
    cells = ([line[at].replace("|", "\\|") for at in columns] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def number(value: float | None) -> str:
    return "" if value is None else digits(value)


def times(value: float | None) -> str:
    return "" if value is None else f"{digits(value)}\N{MULTIPLICATION SIGN}"


def spread(values: list[float], show: Callable[[float], str] = times) -> str:
    """The median and the range, so that no one table can carry the figure."""
    if not values:
        return ""
    return f"{show(median(values))} ({show(min(values))} to {show(max(values))})"


def shape(results: Results, case: str) -> str:
    return SIZE.format(**results.facts[case])


def cases_of(results: Results, *patterns: str) -> list[str]:
    """Those that were timed. Generated tables come in the order of their kinds and sizes."""
    order = {kind: place for place, kind in enumerate(KINDS)}

    def place(case: str) -> tuple[int, int]:
        kind = order.get(case.split("/")[1])
        return (len(order), 0) if kind is None else (kind, results.facts[case]["rows"])

    timed = dict.fromkeys(t["case"] for t in results.timings if matches(t["case"], *patterns))
    return sorted(timed, key=place)


def data_of(results: Results, case: str) -> str:
    return results.facts[case].get("table") or KINDS[case.split("/")[1]].title


def n_trees(results: Results, suite: str) -> str:
    cases = (facts for case, facts in results.facts.items() if matches(case, suite))
    return " or ".join(map(str, sorted({facts["trees"] for facts in cases if "trees" in facts})))


def setting(results: Results) -> str:
    shown = results.setting.copy()
    if shown["scale"] == 1:
        del shown["scale"]
    shown["trees in an ensemble"] = n_trees(results, "*")  # merged runs may differ in it
    shown["cases that could not run"] = ", ".join(f"`{case}`" for case in results.skipped)
    return markdown(["Setting", "Value"], ([name, str(value)] for name, value in shown.items()))


def headline(results: Results) -> str:
    rows = []
    for name, kind in KINDS.items():
        if cases := cases_of(results, f"dense/{name}"):
            speeds = [results.value(f"dense/{name}/{depth}", TREE_SPEED) for depth in DEPTHS]
            rows.append(
                [f"a tree on {shape(results, cases[0])}: {kind.title}", *map(times, speeds)]
            )
    forest = f"a random forest of {n_trees(results, 'forest-real')} trees"
    for model, label, columns in [
        ("a tree", TREE_SPEED, [f"real/*/{depth}" for depth in DEPTHS]),
        (forest, FOREST_SPEED, ["", "forest-real"]),
    ]:
        for group, tuned_on in GROUPS.items():
            found = [
                [r.value for r in ratios if results.facts[r.case]["tuned_on"] == tuned_on]
                for ratios in (results.select(label, column) for column in columns)
            ]
            title = f"{model} on {max(map(len, found))} real tables that cartcore was {group}"
            rows.append([title, *map(spread, found)])
    return markdown(["Times faster than scikit-learn, on one thread", *DEPTHS.values()], rows)


def dense(results: Results) -> str:
    columns = LIBRARIES | VARIANTS
    rows = (
        [data_of(results, case), words, *(number(results.seconds(case).get(n)) for n in columns)]
        for depth, words in DEPTHS.items()
        for case in cases_of(results, f"dense/*/{depth}")
    )
    return markdown(["Data", "Tree", *columns.values()], rows, n_labels=2)


def real(results: Results) -> str:
    found = {f["table"]: f for case, f in results.facts.items() if matches(case, "real")}
    rows = (
        [name, "yes" if facts["tuned_on"] else "never", f"{facts['rows']:,}"]
        + [f"{facts['features']:,}"]
        + [times(results.value(f"real/{name}/{depth}", TREE_SPEED)) for depth in DEPTHS]
        for name, facts in sorted(found.items(), key=lambda item: item[1]["tuned_on"])
    )
    return markdown(["Table", "Tuned on", "Rows", "Features", *DEPTHS.values()], rows, n_labels=4)


def forests(results: Results) -> str:
    rows = []
    for case in cases_of(results, "forest-dense", "forest-real"):
        name = data_of(results, case)
        peers = "scikit-learn", "onedal", "snapml"
        speeds = [results.value(case, f"cartcore: speed over {peer}") for peer in peers]
        speeds.append(results.value(f"extra-trees/{name}", FOREST_SPEED))
        scores = [results.value(case, f"{n}: held-out score") for n in ("cartcore", "scikit-learn")]
        rows.append([name, *map(times, speeds), *("" if s is None else f"{s:.3f}" for s in scores)])
    speed_ups = ["Over scikit-learn", "Over oneDAL", "Over Snap ML", "Extra trees"]
    return markdown(["Data", *speed_ups, "Score", "scikit-learn's score"], rows)


def by_model(results: Results, measure: str) -> dict[str, dict[str, float]]:
    """A measure of the accuracy suite, by model and then by table."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for ratio in results.select(f"*: {measure}", "accuracy"):
        found[ratio.label.rpartition(": ")[0]][ratio.case.partition("/")[2]] = ratio.value
    return found


def accuracy(results: Results) -> str:
    skills, leaves, rows = by_model(results, "skill, %"), by_model(results, "leaves"), []
    for model, by_table in skills.items():
        n_best = sum(
            skill == max(other.get(table, skill) for other in skills.values())
            for table, skill in by_table.items()
        )
        seconds = [results.seconds(f"accuracy/{table}")[model] for table in by_table]
        spreads = (spread(list(v), number) for v in (by_table.values(), leaves[model].values()))
        rows.append([model, f"{n_best} of {len(by_table)}", *spreads, spread(seconds, number)])
    return markdown(["Model", "Best on", "Skill in percent", "Leaves", "Seconds"], rows)


def defaults(results: Results) -> str:
    measures = {
        ("tuned-forest", "cartcore: time over scikit-learn"): (
            "A tuned forest's time, over that of scikit-learn's default forest"
        ),
        ("quantile-forest", "cartcore: speed over quantile-forest"): (
            "A quantile forest's speed to fit and predict, over the `quantile-forest` package's"
        ),
        ("quantile-forest", "cartcore: pinball loss over quantile-forest's"): (
            "Its pinball loss at 5%, 50% and 95%, over the package's"
        ),
        ("quantile-forest", "cartcore: held by a 90% interval, %"): (
            "Percent of new rows that its 90% interval holds"
        ),
        ("quantile-forest", "quantile-forest: held by a 90% interval, %"): (
            "Percent that the package's holds"
        ),
    }
    rows = (
        [words, spread([ratio.value for ratio in results.select(label, suite)], number)]
        for (suite, label), words in measures.items()
    )
    return markdown(["With default settings", "Median and range over the tables"], rows)


def over_sklearn(results: Results, *patterns: str) -> list[Ratio]:
    """The speed-ups of the default search, in the cases that say what model they time."""
    ratios = results.select("cartcore*: speed over scikit-learn*", *patterns)
    return [
        r for r in ratios if "sorted" not in r.label and "model" in results.facts.get(r.case, {})
    ]


def in_words(results: Results, ratios: list[Ratio]) -> str:
    rows = []
    for ratio in ratios:
        facts, peer = results.facts[ratio.case], ratio.label.partition("speed over ")[2]
        predicted = peer.partition(", ")[2]
        action = f"predicting {predicted} with" if predicted else facts.get("action", "fitting")
        milliseconds = 1000 * results.seconds(ratio.case)[peer]
        rows.append([f"{action} {facts['model']}", times(ratio.value), number(milliseconds)])
    return markdown(["Work", "Over scikit-learn", "scikit-learn's milliseconds"], rows)


def other(results: Results) -> str:
    ratios = over_sklearn(results, "sparse", "wide", "predict")
    return in_words(results, [r for r in ratios if "one row" not in r.label or "predict" in r.case])


def forest_shapes(results: Results) -> str:
    """The fits on awkward shapes, and predictions in bulk from sparse rows."""
    fits = over_sklearn(results, "forest-awkward", "forest-warm-start/classification")
    predictions = over_sklearn(results, "forest-sparse")
    ratios = [r for r in fits if r.label == FOREST_SPEED]
    return in_words(results, ratios + [r for r in predictions if "all rows" in r.label])


def forest_size(results: Results) -> str:
    columns = {
        "cartcore: bytes a node, in memory": "In memory",
        "cartcore: bytes a node, saved": "Saved",
        "scikit-learn: bytes a node, pickled": "scikit-learn's, pickled",
    }
    rows = (
        [str(facts["classes"] or "none"), str(facts["min_rows"])]
        + [number(results.value(case, label)) for label in columns]
        for case, facts in results.facts.items()
        if matches(case, "forest-size")
    )
    return markdown(["Classes", "`min_samples_leaf`", *columns.values()], rows, n_labels=2)


def weakest(results: Results) -> str:
    return in_words(results, sorted(over_sklearn(results, "*"), key=lambda r: r.value)[:N_WEAKEST])


def large(suite: str, timed: dict[str, str], ratios: dict[str, str]) -> Callable[[Results], str]:
    """A suite's table, with a column for each named timing, in seconds, and each named ratio."""

    def table(results: Results) -> str:
        rows = (
            [data_of(results, case), f"{results.facts[case]['rows']:,}"]
            + [number(results.seconds(case).get(name)) for name in timed]
            + [number(results.value(case, label)) for label in ratios]
            for case in cases_of(results, suite)
        )
        return markdown(["Data", "Rows", *timed.values(), *ratios.values()], rows, n_labels=2)

    return table


BLOCKS: dict[str, Callable[[Results], str]] = {
    **{t.__name__: t for t in (setting, headline, dense, real, forests, accuracy, other, weakest)},
    "forest-shapes": forest_shapes,
    "forest-size": forest_size,
    "defaults": defaults,
    "dense-large": large(
        "dense-large",
        {"cartcore auto": "Seconds", "lightgbm": "LightGBM's seconds"},
        {"memory over X": "Memory over the size of X"},
    ),
    "forest-large": large(
        "forest-large", {"cartcore": "Seconds", "scikit-learn": "scikit-learn's seconds"}, {}
    ),
    "mapped-file": large(
        "mapped-file",
        {"fit": "Seconds", "a fifth, in memory": "Seconds for a fifth of the rows, in memory"},
        {"allocated memory over the file's size": "Memory over the file's size"},
    ),
    "cluster": large(
        "cluster",
        {
            "cartcore, 2 workers": "Seconds on two workers",
            "cartcore auto, 2 threads": "Seconds on two threads",
        },
        {"bytes moved over the size of X": "Bytes moved over the size of X"},
    ),
}
