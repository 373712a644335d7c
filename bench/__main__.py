"""Time cartcore beside other libraries."""

import argparse
import gc
import sys
from pathlib import Path

import compare
import curves
import pictures
import publish
import report
from contenders import PEERS
from real_tables import PACKAGED
from results import Results, merge
from selections import SELECTIONS
from session import Session
from suites import SUITES

COMMANDS = {"compare": compare, "docs": publish}
PUBLISH = "Time the published cases that the --json file lacks, add them to it, and run docs on it."
PUBLISH_DEFAULTS = {"repeats": 3, "budget": 1.5, "ensemble_size": 8}
QUICK_SCALE = 0.03
AXES = {"rows": [200_000], "features": [28], "classes": [2]}
CURVE_AXES = {  # each is held at its first value while another varies
    "rows": [30_000, 10_000, 100_000, 300_000],
    "features": [16, 4, 64, 256],
    "classes": [2, 8, 32, 128],
}


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def count(text: str) -> int:
    return int(positive(str(int(text))))


def make_parser() -> argparse.ArgumentParser:
    suites = "\n".join(f"  {name:16}{suite.__doc__}" for name, suite in SUITES.items())
    commands = "\n".join(f"  {name:16}{module.__doc__}" for name, module in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="python bench",
        description=__doc__,
        epilog=f"suites:\n{suites}\n\ncommands, in place of cases:\n{commands}\n"
        f"  {'publish':16}{PUBLISH}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, sets = parser.add_argument, ", ".join(SELECTIONS)
    add(
        "cases",
        nargs="*",
        help=f"suites, patterns such as 'real/*/full', or: {sets} (default: all)",
    )
    add("--skip", nargs="+", default=[], help="suites or cases to leave out")
    add("--list", action="store_true", help="name the cases and run nothing")
    add("--quick", action="store_true", help="the main suites on small data, in about a minute")
    add("--scale", type=positive, help="multiply every row count")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all installed")
    add("--tables", nargs="+", help=f".npz files, folders, packaged, or: {', '.join(PACKAGED)}")
    add("--repeats", type=count, default=5, help="timings of each contender (default: 5)")
    add("--budget", type=positive, default=4, help="seconds after which repeats stop (default: 4)")
    add("--ensemble-size", type=count, default=100, help="trees in an ensemble (default: 100)")
    add("--json", type=Path, help="write every timing and ratio to this file")
    add("--plot", type=Path, help="draw the ratios in this image")
    add("--root", type=Path, default=publish.ROOT, help="the checkout that publish writes into")
    add = parser.add_argument_group("the sweep suite").add_argument
    add("--plugin", nargs="+", type=Path, default=[], help="files with your best_split or fit")
    add("--curves", type=Path, help="vary one axis at a time, and draw time against each here")
    add("--rows", nargs="+", type=count)
    add("--features", nargs="+", type=count)
    add("--classes", nargs="+", type=int, help="0 is regression")
    add("--depths", nargs="+", type=int, default=[8], help="0 is fully grown")
    add("--threads", nargs="+", type=count, default=[1])
    return parser


def read_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    publishing = sys.argv[1:2] == ["publish"]
    parser.set_defaults(publishing=publishing, **(PUBLISH_DEFAULTS if publishing else {}))
    options = parser.parse_args(sys.argv[1 + publishing :])
    if publishing and not options.json:
        parser.error("publish needs --json, the file that keeps its results")
    if publishing:
        options.cases = options.cases or ["published"]
    elif not options.cases:
        only_sweep = options.plugin or options.curves
        options.cases = ["sweep"] if only_sweep else ["quick"] if options.quick else ["*"]
    options.scale = options.scale or (QUICK_SCALE if options.quick else 1)
    for axis, default in (CURVE_AXES if options.curves else AXES).items():
        setattr(options, axis, getattr(options, axis) or default)
    if options.curves and options.tables:
        parser.error("--curves varies the shape of generated data, so it cannot take --tables")
    for output in filter(None, [options.json, options.plot, options.curves]):
        if not output.parent.is_dir():
            parser.error(f"cannot write {output}: make the folder {output.parent} first")
    return options


def run_cases() -> None:
    parser = make_parser()
    options = read_options(parser)
    try:
        session = Session(options)
        session.results.setting = report.setting(options, session.peers)  # which imports the peers
        resumes = options.publishing and options.json.exists()
        earlier = Results.read(options.json) if resumes else None
        if earlier:
            merge([earlier, session.results])  # refuses another scale or machine before any timing
        # A set of cases goes on where an earlier run stopped. Cases that are named run again.
        done = earlier.cases() - {*earlier.skipped} if earlier else set()
        names = session.choose(SUITES, SELECTIONS, done)
    except ValueError as error:
        parser.error(str(error))
    if (options.plugin or options.curves) and not any(n.startswith("sweep/") for n in names):
        parser.error("--plugin and --curves belong to the sweep suite: choose one of its cases")
    if options.list:
        print(*names, sep="\n")
        return
    results = session.results
    report.print_setting(results)
    gc.freeze()  # or each collection, in a timed call or before it, would walk all those modules
    try:
        session.run(SUITES)
    finally:  # an interrupted run keeps what it has measured
        if options.json:
            (merge([earlier, results]) if earlier else results).write(options.json)
        report.print_skipped(results)
    if options.publishing:
        publish.write_pages(Results.read(options.json), options.root)
    if options.plot and results.ratios:
        pictures.draw_ratios(options.plot, results.ratios)
    if options.curves:
        if not (found := list(curves.find_curves(results))):
            sys.exit("no curve to draw: --rows, --features or --classes needs two values")
        curves.print_exponents(found)
        pictures.draw_curves(options.curves, found)
    if results.skipped:
        sys.exit(1)


def run_command(name: str, arguments: list[str]) -> None:
    command = COMMANDS[name]
    parser = argparse.ArgumentParser(prog=f"python bench {name}", description=command.__doc__)
    command.add_arguments(parser)
    try:
        command.run(parser.parse_args(arguments))
    except ValueError as error:
        parser.error(str(error))


if sys.argv[1:] and sys.argv[1] in COMMANDS:
    run_command(sys.argv[1], sys.argv[2:])
else:
    run_cases()
