"""Results as the Markdown tables of the docs. Each leaves out what the results lack."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from statistics import geometric_mean, mean, median

import targets
from pictures import digits
from results import Ratio, Results, matches
from targets import FOREST_SPEED, GROUPS, OVER_SKLEARN, TREE_SPEED

LIBRARIES = {
    "cartcore auto": "cartcore",
    "scikit-learn": "scikit-learn",
    "xgboost": "XGBoost, exact",
    "ydf": "YDF",
    "lightgbm": "LightGBM, approximate",
}
VARIANTS = {
    "cartcore sorted": 'cartcore, `search="sorted"`',
    "lightgbm, bins made": "LightGBM's tree alone, on ready bins",
}
DEPTHS = {"depth-8": "Depth 8", "full": "Fully grown"}
TASKS = ["classification", "regression"]
LARGE_SUITES = ["cluster", "mapped-file"]
N_WEAKEST = 10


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


def shape(results: Results, case: str) -> str:
    return "{rows:,} rows of {features:,} features".format(**results.facts[case])


def n_trees(results: Results, suite: str) -> str:
    cases = (facts for case, facts in results.facts.items() if matches(case, suite))
    return " or ".join(map(str, sorted({facts["trees"] for facts in cases if "trees" in facts})))


def setting(results: Results) -> str:
    shown = results.setting.copy()
    if shown["scale"] == 1:
        del shown["scale"]
    del shown["trees in an ensemble"]  # the cases know better: merged runs may differ in it
    shown["trees in an ensemble"] = n_trees(results, "*")
    shown["cases that could not run"] = ", ".join(f"`{case}`" for case in results.skipped)
    return markdown(["Setting", "Value"], ([name, str(value)] for name, value in shown.items()))


def headline(results: Results) -> str:
    rows = []
    for task in TASKS:
        cases = [f"dense/{task}/{depth}" for depth in DEPTHS]
        if size := next((shape(results, case) for case in cases if case in results.facts), None):
            speeds = [results.value(case, TREE_SPEED) for case in cases]
            rows.append([f"a {task} tree on {size}", *map(times, speeds)])
    for group, tuned_on in GROUPS.items():
        for model, label, columns in [
            ("a tree", TREE_SPEED, [f"real/*/{depth}" for depth in DEPTHS]),
            (
                f"a random forest of {n_trees(results, 'forest-real')} trees",
                FOREST_SPEED,
                ["", "forest-real"],
            ),
        ]:
            ratios = [targets.counted(results, results.select(label, c), tuned_on) for c in columns]
            title = f"{model} on {max(map(len, ratios))} real tables {group}, geometric mean"
            rows.append([title, *(times(mean_of(column)) for column in ratios)])
    return markdown(["Times faster than scikit-learn, on one thread", *DEPTHS.values()], rows)


def mean_of(ratios: list[Ratio]) -> float | None:
    return geometric_mean(ratio.value for ratio in ratios) if ratios else None


def headline_targets(results: Results, at_most: bool) -> str:
    show = number if at_most else times
    verdicts = {True: "yes", False: "**no**", None: ""}
    rows = (
        [ratio.label, show(ratio.value), show(ratio.target), verdicts[ratio.met], ratio.case]
        for ratio in targets.figures(results)
        if ratio.at_most == at_most
    )
    figures = ["Cost", "Limit"] if at_most else ["Speed-up", "Target"]
    return markdown(["Work", *figures, "Met", "From"], rows)


def dense(results: Results) -> str:
    columns = {
        f"{words}, {task}": results.seconds(f"dense/{task}/{depth}")
        for depth, words in DEPTHS.items()
        for task in TASKS
    }
    rows = (
        [title, *(number(seconds.get(name)) for seconds in columns.values())]
        for name, title in (LIBRARIES | VARIANTS).items()
    )
    return markdown(["Seconds", *columns], rows)


def real(results: Results) -> str:
    found = {f["table"]: f for case, f in results.facts.items() if case.startswith("real/")}
    rows = (
        [name, "yes" if facts["tuned_on"] else "never", f"{facts['rows']:,}"]
        + [f"{facts['features']:,}"]
        + [times(results.value(f"real/{name}/{depth}", TREE_SPEED)) for depth in DEPTHS]
        for name, facts in sorted(found.items(), key=lambda item: not item[1]["tuned_on"])
    )
    return markdown(["Table", "Tuned on", "Rows", "Features", *DEPTHS.values()], rows, n_labels=4)


def forests(results: Results) -> str:
    rows = []
    for ratio in results.select(FOREST_SPEED, *targets.RANDOM_FORESTS):
        case, name = ratio.case, results.facts[ratio.case].get("table")
        speeds = [
            ratio.value,
            *(results.value(case, f"cartcore: speed over {peer}") for peer in ("onedal", "snapml")),
            results.value(f"extra-trees/{name}", FOREST_SPEED),
        ]
        scores = [results.value(case, f"{n}: held-out score") for n in ("cartcore", "scikit-learn")]
        title = name or f"dense {case.rpartition('/')[2]}"
        rows.append([title, *map(times, speeds), *(f"{score:.3f}" for score in scores)])
    speed_ups = [
        "Over scikit-learn",
        "Over oneDAL",
        "Over Snap ML",
        "Extra trees over scikit-learn",
    ]
    return markdown(["Table", *speed_ups, "Score", "scikit-learn's score"], rows)


def by_model(results: Results, measure: str) -> dict[str, dict[str, float]]:
    """A measure of the accuracy suite, by model and then by table."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for ratio in results.select(f"*: {measure}", "accuracy"):
        found[ratio.label.rpartition(": ")[0]][ratio.case.partition("/")[2]] = ratio.value
    return found


def accuracy(results: Results) -> str:
    leaves, rows = by_model(results, "leaves"), []
    for model, skills in by_model(results, "skill, %").items():
        seconds = geometric_mean(results.seconds(f"accuracy/{table}")[model] for table in skills)
        figures = len(skills), mean(skills.values()), median(leaves[model].values()), seconds
        rows.append([model, *map(number, figures)])
    header = [
        "Model",
        "Tables",
        "Mean skill in percent",
        "Median leaves",
        "Seconds, geometric mean",
    ]
    return markdown(header, rows)


def suites(results: Results) -> str:
    """Each suite's ratios, under each label, in one line."""
    groups = defaultdict(list)
    for ratio in results.select("*speed over scikit-learn*", "*"):
        groups[ratio.case.partition("/")[0], ratio.label.partition(":")[0]].append(ratio.value)
    rows = (
        [f"`{suite}`", what, str(len(v)), *map(times, (min(v), geometric_mean(v), max(v)))]
        for (suite, what), v in groups.items()
        if suite != "sweep"
    )
    return markdown(["Suite", "Timed", "Cases", "Least", "Geometric mean", "Greatest"], rows)


def costs(results: Results) -> str:
    groups = defaultdict(list)
    for ratio in results.ratios:
        if (
            ratio.at_most
            and ratio.target
            and (suite := ratio.case.split("/")[0]) not in LARGE_SUITES
        ):
            groups[suite, ratio.label].append(ratio.value)
    rows = (
        [f"`{suite}`", label, str(len(values)), number(min(values)), number(max(values))]
        for (suite, label), values in groups.items()
    )
    return markdown(["Suite", "Cost", "Cases", "Least", "Greatest"], rows)


def weakest(results: Results) -> str:
    ratios = [r for r in results.select(OVER_SKLEARN, "*") if "sorted" not in r.label]
    rows = (
        [f"`{r.case}`", times(r.value), number(1000 * results.seconds(r.case)["scikit-learn"])]
        for r in sorted(ratios, key=lambda ratio: ratio.value)[:N_WEAKEST]
    )
    return markdown(["Case", "Over scikit-learn", "scikit-learn's milliseconds"], rows)


def tenfold(results: Results) -> str:
    """The cases that grow fastest, under a line that counts them all."""
    if not (ratios := sorted(results.select("*", "tenfold"), key=lambda ratio: -ratio.value)):
        return ""
    n, limit = results.facts[ratios[0].case]["rows"], ratios[0].target
    n_over = sum(ratio.value > ratio.target for ratio in ratios if ratio.target)
    rows = (
        [f"`{r.case}`"]
        + [number(1000 * results.seconds(r.case)[size]) for size in ("n rows", "10n rows")]
        + [number(r.value)]
        for r in ratios[:N_WEAKEST]
    )
    header = ["Case", f"Milliseconds at {n:,} rows", f"At {10 * n:,} rows", "Cost"]
    return (
        f"Of {len(ratios)} cases, {len(ratios) - n_over} are within the limit of {number(limit)}. "
        f"The median cost is {number(median(r.value for r in ratios))}. These cost most:\n\n"
        + markdown(header, rows)
    )


def large(results: Results) -> str:
    rows = []
    for case in dict.fromkeys(ratio.case for ratio in results.select("*", *LARGE_SUITES)):
        figures = {f"{name}: seconds": time for name, time in results.seconds(case).items()}
        figures |= {ratio.label: ratio.value for ratio in results.select("*", case)}
        rows += [[f"`{case}`", label, number(value)] for label, value in figures.items()]
    return markdown(["Case", "Measure", "Result"], rows)


BLOCKS: dict[str, Callable[[Results], str]] = {
    "speed-targets": partial(headline_targets, at_most=False),
    "cost-targets": partial(headline_targets, at_most=True),
    **{
        table.__name__: table
        for table in (
            setting,
            headline,
            dense,
            real,
            forests,
            accuracy,
            suites,
            costs,
            weakest,
            tenfold,
            large,
        )
    },
}
