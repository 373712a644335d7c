"""The headline targets: which cases each rests on, and how their figures make one."""

from collections.abc import Iterator
from statistics import geometric_mean
from typing import NamedTuple

from real_tables import distinct
from results import Ratio, Results, judge

OVER_SKLEARN = "cartcore*: speed over scikit-learn"
TREE_SPEED = "cartcore auto: speed over scikit-learn"
FOREST_SPEED = "cartcore: speed over scikit-learn"
GROUPS = {"tuned on": True, "never tuned on": False}


class Headline(NamedTuple):
    """The figure that is furthest from its case's target, or else a geometric mean."""

    title: str
    label: str  # a pattern for the ratios' labels
    cases: list[str]
    mean_target: float | None = None
    tuned_on: bool | None = None  # if set, only the large real tables of that group count


def real(title: str, label: str, suite: str, mean: float, worst: bool = True) -> Iterator[Headline]:
    for group, tuned_on in GROUPS.items():
        yield Headline(f"{title} {group}, geometric mean", label, [suite], mean, tuned_on)
        if worst:
            yield Headline(f"{title} {group}, worst", label, [suite], None, tuned_on)


RANDOM_FORESTS = ["forest-dense", "forest-real"]

TREES = [
    *(
        Headline(f"dense {task}, {words}", TREE_SPEED, [f"dense/{task}/{depth}"])
        for depth, words in [("depth-8", "depth 8"), ("full", "fully grown")]
        for task in ["classification", "regression"]
    ),
    Headline(
        "dense, depth 8, against LightGBM's tree alone on ready bins",
        "*: speed over lightgbm, bins made",
        ["dense/*/depth-8"],
    ),
    *real("real tables", TREE_SPEED, "real", mean=28),
    Headline("time with class weights, over none", "class weights: *", ["weights"]),
    Headline("time with whole weights, over none", "whole weights: *", ["weights"]),
    Headline("time with other weights, over none", "other weights: *", ["weights"]),
    Headline("sparse word counts", OVER_SKLEARN, ["sparse/word-counts"]),
    Headline("bytes per stored value of sparse word counts", "*bytes*", ["sparse/word-counts"]),
    Headline("sparse, five values a row", OVER_SKLEARN, ["sparse/five-a-row"]),
    Headline("`predict` on a sparse table", "*all rows*", ["sparse"]),
    Headline('`max_features="log2"` on a very wide table', OVER_SKLEARN, ["wide"]),
    Headline("time of `PrunedTreeCV` with ten folds, over one fit", "*time over*", ["pruning/cv"]),
    Headline("memory that `PrunedTreeCV` adds to a fit, over X", "*memory*", ["pruning/cv"]),
    Headline("`predict` in bulk, depth 8", "*all rows*", ["predict/*/depth-8"]),
    Headline("`predict` in bulk, fully grown", "*all rows*", ["predict/*/full"]),
    Headline("two threads, against one", "*speed over*", ["threads/*/depth-8/auto"]),
    Headline("serial work with 16 threads, in percent, counted", "serial*", ["serial-share"]),
    Headline(
        "anything else that takes scikit-learn over 10 ms",
        OVER_SKLEARN,
        ["features", "random-choices", "ensembles", "kinds", "calls"],
    ),
]
FORESTS = [
    *real("random forest, real tables", FOREST_SPEED, "forest-real", mean=10),
    Headline("random forest, dense", FOREST_SPEED, ["forest-dense"]),
    *real("extra trees, real tables", FOREST_SPEED, "extra-trees", mean=5, worst=False),
    Headline("a forest's `predict` in bulk", "*all rows*", RANDOM_FORESTS),
    Headline("a forest's `predict` of one row", "*one row*", RANDOM_FORESTS),
    Headline("a forest on two threads, against one", "*speed over*", ["forest-threads"]),
    Headline("a forest's peak memory, over scikit-learn's", "*memory over*", RANDOM_FORESTS),
    Headline("a forest's size, over scikit-learn's", "*size over*", RANDOM_FORESTS),
    Headline("a forest's held-out score below scikit-learn's", "*score below*", RANDOM_FORESTS),
    Headline("`shap_values`, against `shap.TreeExplainer`", "*speed over shap", ["shap"]),
]
HEADLINES = TREES + FORESTS
CASES = sorted({pattern for headline in HEADLINES for pattern in headline.cases})


def counted(results: Results, ratios: list[Ratio], tuned_on: bool) -> list[Ratio]:
    """Those that a summary of real tables counts: large tables of one group, none twice."""
    facts = [results.facts[ratio.case] for ratio in ratios]
    names = distinct([fact["table"] for fact in facts])
    return [
        ratio
        for ratio, fact in zip(ratios, facts, strict=True)
        if fact["large"] and fact["tuned_on"] == tuned_on and fact["table"] in names
    ]


def figure(results: Results, headline: Headline) -> Ratio | None:
    """The headline's figure under its title, or None if none of its cases was run."""
    ratios = results.select(headline.label, *headline.cases)
    if headline.tuned_on is not None:
        ratios = counted(results, ratios, headline.tuned_on)
    if headline.mean_target is None:
        judged = [ratio for ratio in ratios if ratio.target]
        return min(judged, key=_margin)._replace(label=headline.title) if judged else None
    if not ratios:
        return None
    mean, target = geometric_mean(ratio.value for ratio in ratios), headline.mean_target
    met = judge(mean, target, False, results.setting["scale"])
    n_tables = len({results.facts[ratio.case]["table"] for ratio in ratios})
    return Ratio(
        f"{n_tables} table{'s' * (n_tables > 1)}", headline.title, mean, target, False, met
    )


def figures(results: Results, headlines: list[Headline] = HEADLINES) -> list[Ratio]:
    return [ratio for headline in headlines if (ratio := figure(results, headline))]


def _margin(ratio: Ratio) -> float:
    share = ratio.value / (ratio.target or 1)
    return -share if ratio.at_most else share
