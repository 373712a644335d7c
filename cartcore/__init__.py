"""Exact CART decision trees, and forests of them."""

from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _find_spec("cartcore._splitter") is None:
    raise ImportError(
        f"{__path__[0]} is cartcore's source, which has no compiled kernels. Run `pip install .` "
        "in the clone, then start Python in another folder, or as `python -P`."
    )

from cartcore import _former_names  # noqa: F401
from cartcore.estimators.classifier import DecisionTreeClassifier, ExtraTreeClassifier
from cartcore.estimators.cross_validation import PrunedTreeCV
from cartcore.estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from cartcore.estimators.model_tree import ModelTreeRegressor
from cartcore.estimators.protocol import NotFittedError
from cartcore.estimators.quantile import QuantileForestRegressor
from cartcore.estimators.regressor import DecisionTreeRegressor, ExtraTreeRegressor
from cartcore.estimators.tuned import TunedForestClassifier, TunedForestRegressor
from cartcore.export.files import load, save
from cartcore.export.onnx import export_onnx
from cartcore.export.scikit_learn import to_sklearn
from cartcore.export.sql import export_sql
from cartcore.reading.alternatives import alternatives
from cartcore.reading.charts import plot_fit, plot_pruning
from cartcore.reading.explorer import export_html
from cartcore.reading.graphviz import export_graphviz
from cartcore.reading.importances import oob_importances
from cartcore.reading.leaf_table import leaf_table
from cartcore.reading.rules import explain, rules
from cartcore.reading.shap import shap_values
from cartcore.reading.text import export_text
from cartcore.reading.tree_picture import plot_tree
from cartcore.search import Split, best_split, split_profile

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ModelTreeRegressor",
    "NotFittedError",
    "PrunedTreeCV",
    "QuantileForestRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Split",
    "TunedForestClassifier",
    "TunedForestRegressor",
    "alternatives",
    "best_split",
    "explain",
    "export_graphviz",
    "export_html",
    "export_onnx",
    "export_sql",
    "export_text",
    "leaf_table",
    "load",
    "oob_importances",
    "plot_fit",
    "plot_pruning",
    "plot_tree",
    "rules",
    "save",
    "shap_values",
    "split_profile",
    "to_sklearn",
]

__version__: str

if not _TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> str:
        """`__version__` is read on demand, because importlib.metadata is slow to import."""
        if name != "__version__":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib.metadata import version

        return version(__name__)
