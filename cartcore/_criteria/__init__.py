"""The criteria, one to a file. To add one, define it as the others are and list it here."""

from cartcore._criteria.absolute_error import ABSOLUTE_ERROR
from cartcore._criteria.criterion import Definition
from cartcore._criteria.entropy import ENTROPY
from cartcore._criteria.gamma import GAMMA
from cartcore._criteria.gini import GINI
from cartcore._criteria.poisson import POISSON
from cartcore._criteria.squared_error import SQUARED_ERROR

# By the name that `criterion=` takes. That of model trees, in linear.pyx, has none.
CRITERIA: dict[str, Definition] = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "squared_error": SQUARED_ERROR,
    "poisson": POISSON,
    "gamma": GAMMA,
    "absolute_error": ABSOLUTE_ERROR,
}

CLASSIFICATION_CRITERIA = tuple(name for name, each in CRITERIA.items() if each.classifies)
REGRESSION_CRITERIA = tuple(name for name, each in CRITERIA.items() if not each.classifies)
