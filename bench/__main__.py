"""Time cartcore beside other libraries, and print each ratio beside its target."""

import argparse
from pathlib import Path

import report
from contenders import PEERS
from real_tables import PACKAGED, find_tables
from session import Session
from suites import SUITES

QUICK_CASES = ["sweep", "dense", "predict", "tiny"]
QUICK_SCALE = 0.03


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def count(text: str) -> int:
    return int(positive(str(int(text))))


def make_parser() -> argparse.ArgumentParser:
    suites = "\n".join(f"  {name:12}{suite.__doc__}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        prog="python bench",
        description=__doc__,
        epilog=f"suites:\n{suites}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", help="suites or cases, such as dense or 'real/*/full' (default: all)")
    add("--list", action="store_true", help="name the cases and run nothing")
    add("--quick", action="store_true", help="the main suites on small data, in about a minute")
    add("--scale", type=positive, help="multiply every row count; targets hold at 1")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all installed")
    add("--tables", nargs="+", help=f".npz files, folders of them, or any of {', '.join(PACKAGED)}")
    add("--repeats", type=count, default=5, help="timings of each contender (default: 5)")
    add("--budget", type=positive, default=4, help="seconds after which repeats stop (default: 4)")
    add("--ensemble-size", type=count, default=50, help="trees in an ensemble (default: 50)")
    add("--json", type=Path, help="write every timing and ratio to this file")
    add("--plot", type=Path, help="draw the ratios in this image")
    add = parser.add_argument_group("the sweep suite runs every combination of").add_argument
    add("--rows", nargs="+", type=count, default=[200_000])
    add("--features", nargs="+", type=count, default=[28])
    add("--classes", nargs="+", type=int, default=[2], help="0 is regression")
    add("--depths", nargs="+", type=int, default=[8], help="0 is fully grown")
    add("--threads", nargs="+", type=count, default=[1])
    return parser


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    options.cases = options.cases or (QUICK_CASES if options.quick else ["*"])
    options.scale = options.scale or (QUICK_SCALE if options.quick else 1)
    for output in filter(None, [options.json, options.plot]):
        if not output.parent.is_dir():
            parser.error(f"cannot write {output}: make the folder {output.parent} first")
    try:
        session = Session(options, find_tables(options.tables, options.scale))
        names = session.choose(SUITES)
    except ValueError as error:
        parser.error(str(error))
    if options.list:
        print(*names, sep="\n")
        return
    report.print_setting(session.peers, options.scale)
    try:
        session.run(SUITES)
    finally:  # an interrupted run keeps what it has measured
        report.print_summary(session.ratios)
        if options.json:
            report.write_json(options.json, session.peers, options.scale, session.record())
        if options.plot and session.ratios:
            report.plot(options.plot, session.ratios)


main()
