"""Write the tables and pictures of the README and docs/benchmarks.md from the JSON of runs."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import geometric_mean, mean

import pictures
import tables
from generated import KINDS
from results import Results, merge

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", "docs/benchmarks.md"]
BLOCK = re.compile(r"(<!-- bench: ([\w-]+) -->\n).*?(<!-- /bench -->)", re.DOTALL)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs", nargs="+", type=Path, help="--json files; a later run of a case replaces an earlier"
    )
    add("--root", type=Path, default=ROOT, help="default: this checkout")


def run(options: Namespace) -> None:
    write_pages(merge([Results.read(path) for path in options.runs]), options.root)


def write_pages(results: Results, root: Path) -> None:
    """A table or a picture for which the results hold nothing is left as it is."""
    pages = [root / page for page in PAGES]
    for page in pages:
        if not page.is_file():
            raise ValueError(f"there is no {page} to write into")
    blocks = {name: write(results) for name, write in tables.BLOCKS.items()}
    for name, draw in {"speed": draw_speed, "accuracy": draw_accuracy}.items():
        caption = draw(results, root / "docs" / "images" / f"{name}.png")
        blocks[f"{name}-picture"] = caption and f"![{caption}](docs/images/{name}.png)"

    def fill(block: re.Match[str]) -> str:
        text = blocks[block[2]]
        return f"{block[1]}\n{text}\n\n{block[3]}" if text else block[0]

    for page in pages:
        page.write_text(BLOCK.sub(fill, page.read_text("utf-8")), "utf-8")
    if unchanged := [name for name, text in blocks.items() if not text]:
        print("left as they were, for want of their cases:", ", ".join(unchanged))


def draw_speed(results: Results, path: Path) -> str:
    """Whole fits only. Returns the picture's caption, or nothing if there is nothing to draw."""
    seconds, title = {}, ""
    for name, kind in KINDS.items():
        if times := results.seconds(case := f"dense/{name}/depth-8"):
            slowest_first = sorted(times.keys() & tables.LIBRARIES, key=lambda n: -times[n])
            seconds[kind.title] = {tables.LIBRARIES[n]: times[n] for n in slowest_first}
            title = f"Speed of fitting a depth-8 tree to {tables.shape(results, case)}, one thread"
    if seconds:
        pictures.draw_speed(path, title, seconds)
    return title


def draw_accuracy(results: Results, path: Path) -> str:
    if not (skills := tables.by_model(results, "skill, %")):
        return ""
    common = sorted(set.intersection(*map(set, skills.values())))  # the tables that all ran on
    times = [results.seconds(f"accuracy/{table}") for table in common]
    title = f"Skill and time with no tuning by hand, averaged over {len(common)} real tables"
    pictures.draw_accuracy(
        path,
        title,
        {model: mean(skills[model][table] for table in common) for model in skills},
        {model: geometric_mean(seconds[model] for seconds in times) for model in skills},
    )
    return title
