"""Write the tables and pictures of the README and docs/benchmarks.md from the JSON of runs."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

import pictures
import tables
from results import Results, merge

PAGES = ["README.md", "docs/benchmarks.md"]
BLOCK = re.compile(r"(<!-- bench: ([\w-]+) -->\n).*?(<!-- /bench -->)", re.DOTALL)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs", nargs="+", type=Path, help="--json files; a later run of a case replaces an earlier"
    )
    add("--root", type=Path, default=Path(__file__).parent.parent, help="default: this checkout")


def run(options: Namespace) -> None:
    results = merge([Results.read(path) for path in options.runs])
    pages = [options.root / page for page in PAGES]
    for page in pages:
        if not page.is_file():
            raise ValueError(f"there is no {page} to write into")
    blocks = {name: write(results) for name, write in tables.BLOCKS.items()}
    for name, draw in {"speed": draw_speed, "accuracy": draw_accuracy}.items():
        path = options.root / "docs" / "images" / f"{name}.png"
        path.unlink(missing_ok=True)  # a picture of other runs would contradict the tables
        caption = draw(results, path)
        blocks[f"{name}-picture"] = caption and f"![{caption}](docs/images/{name}.png)"

    def fill(block: re.Match[str]) -> str:
        text = blocks[block[2]]
        return block[1] + (text and f"\n{text}\n\n") + block[3]

    for page in pages:
        page.write_text(BLOCK.sub(fill, page.read_text("utf-8")), "utf-8")
    if empty := [name for name, text in blocks.items() if not text]:
        print("left empty, for want of their cases:", ", ".join(empty))


def draw_speed(results: Results, path: Path) -> str:
    """Whole fits only. Returns the picture's caption, or nothing if there is nothing to draw."""
    seconds, title = {}, ""
    for task in "classification", "regression":
        if times := results.seconds(case := f"dense/{task}/depth-8"):
            slowest_first = sorted(times.keys() & tables.LIBRARIES, key=lambda name: -times[name])
            seconds[task] = {tables.LIBRARIES[name]: times[name] for name in slowest_first}
            title = f"Speed of fitting a depth-8 tree to {tables.shape(results, case)}, one thread"
    if seconds:
        pictures.draw_speed(path, title, seconds)
    return title


def draw_accuracy(results: Results, path: Path) -> str:
    if not (skills := tables.by_model(results, "skill, %")):
        return ""
    title = "The held-out skill of a cross-validated tree on real tables"
    pictures.draw_accuracy(path, title, skills)
    return title
