"""Kernels import only from their own layer or a lower one, and never in a cycle.

lint-imports reads only Python files. This holds the .pyx and .pxd files to the same layers.
Run it from the root of the repository.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

IMPORT = re.compile(r"^ *(?:from +([\w.]+) +(c?import)\b|(c?import) +([\w.]+))", re.MULTILINE)


def read_depths() -> dict[str, int]:
    """How far down each layer lies. `a | b` are equally deep, and `(a)` has no Python file."""
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))
    rows = enumerate(project["tool"]["importlinter"]["contracts"][0]["layers"])
    return {layer: depth for depth, row in rows for layer in re.findall(r"\w+", row)}


def find_faults(depths: dict[str, int]) -> Iterator[str]:
    kernels = [*Path("cartcore").rglob("*.pyx"), *Path("cartcore").rglob("*.pxd")]
    files = {file: ".".join(file.with_suffix("").parts) for file in kernels}
    imports: dict[str, set[str]] = {module: set() for module in files.values()}
    if not files:
        yield "found no kernels under cartcore/"
    for file, module in sorted(files.items()):
        own = module.split(".")[1]
        if own not in depths:
            yield f"{file}: {own} is not a layer in pyproject.toml"
            continue
        for match in IMPORT.finditer(file.read_text("utf-8")):
            target, verb = match[1] or match[4], match[2] or match[3]
            package, layer, *_ = *target.split("."), ""
            if package not in ("cartcore", ""):
                continue
            if not package or layer not in depths or (verb == "cimport" and target not in imports):
                yield f"{file}: name a module in full, in place of {target}"
            elif layer != own and depths[layer] <= depths[own]:
                yield f"{file}: {target} is not in a layer below {own}"
            elif target != module:
                imports[module].add(target)
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        yield "cycle: " + " imports ".join(reversed(error.args[1]))


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(read_depths())) or None)
