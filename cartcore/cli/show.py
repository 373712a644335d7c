"""cartcore show: a saved model, in a form to read or to deploy."""

import re
import sys
from argparse import Namespace
from typing import Any

import cartcore
from cartcore.atomic import replacing
from cartcore.cli.forests import describe_forest, is_forest, kept_importances
from cartcore.cli.messages import CommandError
from cartcore.cli.outputs import Picture, check_outputs

# An export names the parameters that would make a model small enough. These flags do as much.
SIZE_FLAGS = {
    "n_estimators": "--trees",
    "max_leaf_nodes": "--max-leaf-nodes",
    "max_samples": "--forest random --max-leaf-nodes",
}


def run(flags: Namespace) -> None:
    _check_flags(flags)
    check_outputs([flags.output, flags.plot], [flags.model])
    model = cartcore.load(flags.model)
    if flags.proba and not hasattr(model, "classes_"):
        raise CommandError(f"--proba needs a classifier, and {flags.model} predicts numbers")
    if is_forest(model) and (flags.plot or flags.format not in ("text", "sql", "onnx")):
        asked = "--plot" if flags.plot else f"--format {flags.format}"
        raise CommandError(f"{asked} needs a single tree, and {flags.model} is a forest")
    depth = {} if flags.max_depth is None else {"max_depth": flags.max_depth}
    picture = Picture(flags.plot) if flags.plot else None
    if picture:
        picture.draw(model, **depth)
    if flags.format == "table":
        _write_leaf_table(model, flags)
    else:
        _write(_exported(model, flags, depth), flags)
    if picture:
        picture.write()


def _check_flags(flags: Namespace) -> None:
    if (flags.proba or flags.leaf) and flags.format != "sql":
        raise CommandError(f"--{'proba' if flags.proba else 'leaf'} needs --format sql")
    if flags.format == "onnx" and flags.output is None and sys.stdout.isatty():
        raise CommandError("ONNX is not text; pass -o FILE.onnx")


def _exported(model: Any, flags: Namespace, depth: dict[str, Any]) -> bytes:
    try:
        if flags.format == "onnx":
            return cartcore.export_onnx(model).SerializeToString()
        return f"{_as_text(model, flags, depth)}\n".encode()
    except ValueError as error:
        setting = rf"\b({'|'.join(SIZE_FLAGS)})="
        message = re.sub(setting, lambda found: f"{SIZE_FLAGS[found[1]]} ", str(error))
        raise CommandError(message) from error


def _as_text(model: Any, flags: Namespace, depth: dict[str, Any]) -> str:
    if flags.format == "sql":
        output: Any = "proba" if flags.proba else "leaf" if flags.leaf else "prediction"
        return cartcore.export_sql(model, flags.dialect, output)
    if flags.format == "rules":
        return "\n".join(map(str, cartcore.rules(model)))
    if flags.format == "html":
        return cartcore.export_html(model, title=flags.model.name, **depth)
    if is_forest(model):
        return describe_forest(model, kept_importances(model))
    return cartcore.export_text(model, **depth)


def _write(content: bytes, flags: Namespace) -> None:
    if flags.output is None:
        sys.stdout.buffer.write(content)
        return
    with replacing(flags.output) as file:
        file.write(content)


def _write_leaf_table(model: Any, flags: Namespace) -> None:
    """The one format that needs Arrow, and so the `cli` extra."""
    from cartcore.cli.answers import as_table, check_format, write_table

    check_format(flags.output)
    write_table(as_table(cartcore.leaf_table(model).items()), flags.output)
