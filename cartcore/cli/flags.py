"""The command's flags, and their help."""

import argparse
import codecs
import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

import cartcore
from cartcore._criteria import CLASSIFICATION_CRITERIA, REGRESSION_CRITERIA
from cartcore.export.sql_dialects import DIALECTS
from cartcore.inputs.parameters import REQUIREMENTS

CATEGORICAL_SPLIT = REQUIREMENTS["categorical_split"]
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
THOUSANDS_MARKS = tuple(".,'_ \u2019\u00a0\u202f")

# The estimators' parameters that `fit` passes on: type and help.
GROWTH_LIMITS = {
    "max_depth": (int, "most splits from the root to a leaf"),
    "max_leaf_nodes": (int, "most leaves, grown best first"),
    "min_samples_split": (int, "fewest rows in a node that is split"),
    "min_samples_leaf": (int, "fewest rows in a leaf"),
    "min_weight_fraction_leaf": (float, "smallest share of the rows in a leaf"),
    "min_impurity_decrease": (float, "smallest gain of a split, per training row"),
}


class StatedCost(NamedTuple):
    labels: str  # TRUE:PREDICTED. Only the target's classes can tell which colon parts the two
    cost: float


class StatedTrend(NamedTuple):
    column: str
    rises: bool


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"cartcore: error: {message}; see {self.prog} --help\n")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="cartcore", description="Grow, apply and show exact CART decision trees.")
    parser.add_argument("--version", action="version", version=f"cartcore {cartcore.__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True)
    for name, add_flags, summary in (
        ("fit", _add_fit_flags, "grow a pruned tree or a forest from a table, and print it"),
        ("predict", _add_predict_flags, "write one prediction for each row of a table"),
        (
            "show",
            _add_show_flags,
            "write a saved model as a tree, rules, a table, a page, SQL or ONNX",
        ),
    ):
        add_flags(verbs.add_parser(name, help=summary, description=summary))
    return parser


def _add_fit_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="delimited text, a workbook, Parquet or a zip")
    add("--target", metavar="COLUMN", help="the column to predict (default: the last)")
    add(
        "--task",
        choices=("classification", "regression", "linear"),
        help="linear fits an equation in each leaf (default: inferred from the target)",
    )
    add("--test", type=Path, metavar="FILE", help="report the error on the rows of FILE")
    add("-o", "--output", type=Path, metavar="MODEL", help="save the model")
    _add_plot_flag(parser)
    for flag, text in (
        ("--ignore", "leave out"),
        ("--categorical", "take as labels"),
        ("--feature", "keep, though it looks like an identifier or has another use"),
        ("--linear-features", "put in the equations of --task linear (default: every number)"),
    ):
        add(flag, action="append", default=[], metavar="COLUMN", help=f"{text}; may be repeated")
    _add_loss_flags(parser)
    _add_growth_flags(parser)
    _add_pruning_flags(parser)
    _add_reading_flags(parser)


def _add_loss_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what counts").add_argument
    criteria = CLASSIFICATION_CRITERIA + REGRESSION_CRITERIA
    add("--criterion", choices=criteria, help="the loss, which implies the task")
    add("--weight", metavar="COLUMN", help="how much each row counts")
    add("--exposure", metavar="COLUMN", help="such as years insured: predict the target per unit")
    add("--class-weight", choices=("balanced",), help="give every class the same total weight")
    add(
        "--cost",
        type=_cost,
        action="append",
        default=[],
        metavar="TRUE:PREDICTED=COST",
        help="of one kind of mistake, where others cost 1; may be repeated",
    )


def _add_growth_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("growth").add_argument
    add(
        "--categorical-split",
        type=_categorical_split,
        metavar="KIND",
        help=f"how a column's levels are divided: {CATEGORICAL_SPLIT.wording}",
    )
    for name, (kind, text) in GROWTH_LIMITS.items():
        add("--" + name.replace("_", "-"), type=kind, metavar="N", help=text)
    add(
        "--max-features",
        type=_columns_drawn,
        metavar="N",
        help="columns drawn at random for each split: a number, a share such as 0.5, sqrt or log2",
    )
    add(
        "--monotonic",
        type=_trend,
        action="append",
        default=[],
        metavar="COLUMN=up|down",
        help="the only way that the prediction may move as COLUMN rises; of two classes, the rate "
        "of the one that the tree prints: 1 or True, or else the rarer; may be repeated",
    )
    add("--trees", type=_tree_count, metavar="N", help="grow a forest, scored out of bag")
    add(
        "--forest",
        choices=("tuned", "random", "extra", "quantile"),
        help="its kind (default: tuned, or random under a limit on growth); quantile is for "
        "predict --quantiles",
    )
    add("--seed", type=_seed, default=0, metavar="N", help="of the folds and draws (default: 0)")
    add("--jobs", type=int, metavar="N", help="threads (default: every usable CPU)")


def _add_pruning_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("pruning and scoring").add_argument
    add(
        "--prune",
        metavar="cv|none|FILE",
        help="by cross-validation (the default), not at all, or against the rows of FILE",
    )
    add("--folds", type=int, default=10, metavar="N", help="of cross-validation (default: 10)")
    add("--group", metavar="COLUMN", help="such as a customer, whose rows are held out together")
    add(
        "--repeats",
        choices=("together", "apart"),
        help="hold out identical rows, and those that --weight counts, together as copies or "
        "apart as separate cases (default: inferred from the table)",
    )
    add(
        "--rule",
        choices=("paired", "1se", "min"),
        help="prune until the next tree is clearly worse than the best (paired, the default), "
        "keep the smallest within the best's own standard error, or keep the best",
    )
    add(
        "--risk",
        choices=("impurity", "error"),
        help="judge a tree of classes by its probabilities (the default), or by its mistakes",
    )
    add(
        "--shrinkage",
        type=_shrinkage,
        metavar="cv|N",
        help="draw small leaves towards the nodes above them; cv chooses how strongly",
    )


def _add_predict_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add_model_argument(parser)
    add("data", type=Path, metavar="DATA", help="a table with the model's columns")
    add("--proba", action="store_true", help="add each class's probability")
    add("--leaf", action="store_true", help="add the number of each row's leaf")
    add("--shap", action="store_true", help="add what each column adds to each prediction")
    add(
        "--quantiles",
        type=_quantiles,
        metavar="Q,Q",
        help="add these, such as 0.05,0.95 for a 90%% interval; needs fit --forest quantile",
    )
    add("--keep", action="append", default=[], metavar="COLUMN", help="copy; may be repeated")
    add("-o", "--output", type=Path, metavar="FILE", help=".csv, .tsv or .parquet (default: print)")
    add("--skip-empty-rows", action="store_true", help="predict nothing for rows with no values")
    _add_reading_flags(parser)


def _add_show_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add_model_argument(parser)
    add("--format", choices=("text", "rules", "table", "html", "sql", "onnx"), default="text")
    add("--dialect", choices=tuple(DIALECTS), default="duckdb", help="of the SQL (default: duckdb)")
    add_either = parser.add_mutually_exclusive_group().add_argument
    add_either("--proba", action="store_true", help="SQL for each class's probability")
    add_either("--leaf", action="store_true", help="SQL for the number of a row's leaf")
    add("-o", "--output", type=Path, metavar="FILE", help="write to FILE (default: print)")
    add("--max-depth", type=int, metavar="N", help="levels of the text, page or picture")
    _add_plot_flag(parser)


def _add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a file saved by fit -o")


def _add_plot_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plot", type=Path, metavar="IMAGE", help="draw to a .png, .svg or .pdf")


def _add_reading_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    add("--sep", type=_separator, metavar="CHAR", help="between cells: a character, tab or space")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is names")
    add("--skip", type=_line_count, default=0, metavar="N", help="lines above the table")
    add("--sheet", metavar="NAME", help="of a workbook that holds several tables")
    add("--encoding", type=_encoding, default="utf-8", metavar="NAME", help="default: utf-8")
    add("--decimal", choices=(".", ","), metavar="CHAR", help=". or , where either may be meant")
    add(
        "--thousands",
        choices=THOUSANDS_MARKS,
        metavar="CHAR",
        help="the mark between groups of digits",
    )
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y, where the order is unclear")
    for flag, text in (("--na", "also means missing"), ("--not-na", "is a real value")):
        add(flag, action="append", default=[], metavar="TEXT", help=f"{text}; may be repeated")


def _separator(text: str) -> str:
    separator = SEPARATOR_NAMES.get(text, text)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise argparse.ArgumentTypeError("give one ASCII character, tab or space")
    return separator


def _categorical_split(text: str) -> str:
    if not CATEGORICAL_SPLIT.holds(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not {CATEGORICAL_SPLIT.wording}")
    return text


def _cost(text: str) -> StatedCost:
    labels, _, cost = text.rpartition("=")
    if ":" not in labels:
        raise argparse.ArgumentTypeError(f"{text!r} is not TRUE:PREDICTED=COST, such as bad:good=5")
    return StatedCost(labels, _amount(cost))


def _trend(text: str) -> StatedTrend:
    column, equals, way = text.rpartition("=")
    if not equals or way not in ("up", "down"):
        raise argparse.ArgumentTypeError(f"{text!r} is not COLUMN=up or COLUMN=down")
    return StatedTrend(column, way == "up")


def _shrinkage(text: str) -> str | float:
    return text if text == "cv" else _amount(text, "cv or ")


def _amount(text: str, alternative: str = "") -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not {alternative}a finite number >= 0")


def _quantiles(text: str) -> list[float]:
    with suppress(ValueError):
        levels = list(dict.fromkeys(map(float, text.split(","))))
        if all(0 <= level <= 1 for level in levels):
            return levels
    raise argparse.ArgumentTypeError(f"{text!r} is not numbers from 0 to 1, such as 0.05,0.95")


def _tree_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of trees, such as 100")
    return int(text)


def _columns_drawn(text: str) -> int | float | str:
    drawn: int | float | str = text
    with suppress(ValueError):
        drawn = int(text) if text.isdecimal() else float(text)
    if not REQUIREMENTS["max_features"].holds(drawn):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, a share, sqrt or log2")
    return drawn


def _seed(text: str) -> int:
    if not (text.isdecimal() and REQUIREMENTS["random_state"].holds(int(text))):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 2**64 - 1")
    return int(text)


def _line_count(text: str) -> int:
    if not text.isdecimal() or int(text) > sys.maxsize:
        raise argparse.ArgumentTypeError("give a number of lines")
    return int(text)


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a known text encoding") from None
    return codecs.lookup(text).name
