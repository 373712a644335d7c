"""Exact CART decision trees."""

from cartcore.estimators.classifier import DecisionTreeClassifier
from cartcore.estimators.cross_validation import PrunedTreeCV
from cartcore.estimators.protocol import NotFittedError
from cartcore.estimators.regressor import DecisionTreeRegressor
from cartcore.search import Split, best_split, split_profile

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "NotFittedError",
    "PrunedTreeCV",
    "Split",
    "best_split",
    "split_profile",
]
