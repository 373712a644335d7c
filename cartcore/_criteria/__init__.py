"""The criteria, one to a file. Each offers itself, when imported, under its names."""

import importlib
import pkgutil

from cartcore._criteria.criterion import CRITERIA

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

CLASSIFICATION_CRITERIA = tuple(sorted(name for name in CRITERIA if CRITERIA[name].classifies))
REGRESSION_CRITERIA = tuple(sorted(CRITERIA.keys() - CLASSIFICATION_CRITERIA))
