"""Model files: a model's versioned state, in an archive that holds no code."""

import copy
import os
import re
from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any, TypedDict, cast

import numpy as np

from cartcore.estimators.base import BaseTree
from cartcore.estimators.classifier import DecisionTreeClassifier, ExtraTreeClassifier
from cartcore.estimators.cross_validation import Choice, PrunedTreeCV
from cartcore.estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from cartcore.estimators.model import Model
from cartcore.estimators.model_tree import ModelTreeRegressor
from cartcore.estimators.regressor import DecisionTreeRegressor, ExtraTreeRegressor
from cartcore.export.archive import encodable, read_archive, write_archive
from cartcore.export.atomic import replacing
from cartcore.inputs.parameters import is_integer
from cartcore.tree.state import State, require, take_array
from cartcore.tree.versions import VERSION, upgrade

_FORMAT = "cartcore model"
_NOT_SAVED = "<not saved: set it again to refit>"
_KINDS: dict[str, type[Model]] = {
    kind.__name__: kind
    for kind in (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ExtraTreeClassifier,
        ExtraTreeRegressor,
        ModelTreeRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
        ExtraTreesClassifier,
        ExtraTreesRegressor,
    )
}
_CV_COLUMNS = {
    "alpha": np.float64,
    "n_leaves": np.int64,
    "train_risk": np.float64,
    "cv_risk": np.float64,
    "cv_se": np.float64,
    "paired_se": np.float64,
}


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
    document = {"format": _FORMAT, "version": VERSION, **_describe(model)}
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
        model = _restore_cv(document) if document["kind"] == "PrunedTreeCV" else _restore(document)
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
    return saved


def _describe(model: Any) -> State:
    described = _describe_params(model)
    model._check_fitted()
    model = copy.copy(model)  # another thread may refit the original
    if isinstance(model, PrunedTreeCV):
        return described | {
            "estimator": _describe_params(model.estimator),
            "best_estimator": _describe(model.best_estimator_),
            "full_estimator": None,
            "alpha": model.alpha_,
            "cv_table": model.cv_table_,
        }
    packed = model._fitted().for_file().pack()
    for batch in packed.get("batches", ()):  # of a forest
        batch["params"] = _plain_params(batch["params"])
    return described | packed


def _describe_params(model: Any) -> State:
    kind = type(model).__name__
    if type(model) not in (*_KINDS.values(), PrunedTreeCV):
        raise TypeError(
            f"save takes one of cartcore's own estimators, but got a {type(model).__module__}."
            f"{kind}. Use pickle for pipelines and subclasses."
        )
    params = model.get_params(deep=False)
    params.pop("estimator", None)
    if "cv" in params and not is_integer(params["cv"]):  # folds list the rows
        params["cv"] = _NOT_SAVED
    return {"kind": kind, "params": _plain_params(params)}


def _plain_params(params: State) -> State:
    return {name: _plain(value) for name, value in params.items()}


def _plain(param: Any) -> Any:
    """An object such as a metric is code, and even its repr may quote rows that it holds."""
    if isinstance(param, Collection) and not encodable(param):  # a pandas Index, a range, a set
        param = dict(param) if isinstance(param, Mapping) else list(param)
    return param if encodable(param) else _NOT_SAVED


def _construct(saved: State) -> Model:
    require(saved["kind"] in _KINDS, "kind of estimator")
    return _KINDS[saved["kind"]](**saved["params"])


def _restore(saved: State) -> Model:
    model = _construct(saved)
    model._restore(saved)
    require(bool(model._classes) == (model._estimator_type == "classifier"), "classes")
    require(bool(saved.get("equations")) == isinstance(model, ModelTreeRegressor), "equations")
    return model


def _one_tree(model: Model) -> BaseTree:
    require(isinstance(model, BaseTree), "kind of estimator")
    return cast(BaseTree, model)


def _restore_cv(saved: State) -> PrunedTreeCV:
    model = PrunedTreeCV(_one_tree(_construct(saved["estimator"])), **saved["params"])
    table = saved["cv_table"]
    columns = {
        name: take_array(table, name, dtype, len(table["alpha"])).copy()
        for name, dtype in _CV_COLUMNS.items()
        if name in table or name != "paired_se"  # it is optional
    }
    require(isinstance(saved["alpha"], float) and saved["alpha"] in table["alpha"], "alpha")
    full = _one_tree(_restore(saved["full_estimator"])) if saved["full_estimator"] else None
    model._state = Choice(
        _one_tree(_restore(saved["best_estimator"])), saved["alpha"], columns, full
    )
    return model
