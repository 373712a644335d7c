"""Model files: a model's versioned state, in an archive that holds no code."""

import os
import re
from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any, NotRequired, TypedDict

import numpy as np

from cartcore.atomic import replacing
from cartcore.estimators.cross_validation import PrunedTreeCV
from cartcore.estimators.describing import NOT_SAVED, describe, restore
from cartcore.estimators.model import Model
from cartcore.export.archive import encodable, read_archive, write_archive
from cartcore.tree.state import State, require, take_array
from cartcore.tree.versions import VERSION, upgrade

_FORMAT = "cartcore model"


class Reading(TypedDict):
    """How the command read the training file. It is an optional part of a model file."""

    names: list[str]  # of every column of the file, used or not
    target: str
    header: bool
    sep: str | None
    decimal: str | None
    formats: dict[str, str]  # by column: a date format, or the unit beside its numbers
    na: list[str]
    not_na: list[str]
    # Of a forest, three rows by column: the rise in out-of-bag loss, its standard error, and
    # feature_importances_, by which a later refit is noticed.
    importances: NotRequired[np.ndarray]


def reading_of(model: Any) -> Reading | None:
    return vars(model).get("_reading")


def set_reading(model: Any, reading: Reading) -> None:
    """The model carries it, so that it outlives a `load` and a `save` in Python."""
    vars(model)["_reading"] = reading


def save(model: Model | PrunedTreeCV, path: str | os.PathLike[str]) -> None:
    """Write a model to one file. An existing file is replaced whole, or not at all.

    The file holds the model, and leaves out what only tells of the training rows. docs/saving.md
    says what that is, and gives the format.

    Args:
        model: Any fitted cartcore estimator.
        path: The file to write. No suffix is added to its name.
    """
    document = {"format": _FORMAT, "version": VERSION, **describe(model, _plain_params)}
    if reading := reading_of(model):
        document["reading"] = reading
    with replacing(path) as file:
        write_archive(file, document)


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote. No code from the file is run.

    A file that is cut, damaged, not a model or of a later format raises a ValueError.

    Args:
        path: The file to read.
    """
    with open(os.fspath(path), "rb") as file:
        try:
            document = read_archive(file)
            if document["format"] != _FORMAT:
                raise LookupError(f"its format is {document['format']!r}")
        except (MemoryError, ImportError):  # labels of pandas' own types need pandas
            raise
        except Exception as error:  # the zip, JSON and npy readers each have errors of their own
            raise ValueError(
                f"Cannot load {path}: it is not a cartcore model file, or it is damaged ({error})."
            ) from error
    try:
        document = upgrade(document)
        model = restore(document)
        if "reading" in document:
            set_reading(model, _checked_reading(document["reading"]))
        return model
    except ValueError as error:
        raise ValueError(f"Cannot load {path}: {error}") from error
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"Cannot load {path}: the model is damaged ({error!r}).") from error


def _checked_reading(saved: Reading) -> Reading:
    lists = saved["names"], saved["na"], saved["not_na"]
    texts = chain(*lists, *saved["formats"].items(), [saved["target"]])
    require(all(type(part) is list for part in lists), "reading")
    require(all(type(text) is str for text in texts), "reading")
    require(type(saved["header"]) is bool and saved["decimal"] in (None, ".", ","), "reading")
    require(
        saved["sep"] is None or re.fullmatch(r'[^"\r\n\x80-\U0010ffff]', saved["sep"]), "reading"
    )
    if "importances" in saved:
        take_array(dict(saved), "importances", np.float64, 3, None)
    return saved


def _plain_params(params: State) -> State:
    return {name: _plain(value) for name, value in params.items()}


def _plain(param: Any) -> Any:
    """An object such as a metric is code, and even its repr may quote rows that it holds."""
    if isinstance(param, Collection) and not encodable(param):  # a pandas Index, a range, a set
        param = dict(param) if isinstance(param, Mapping) else list(param)
    return param if encodable(param) else NOT_SAVED
