"""Modules that have moved, under the names that earlier manuals and pickles give them."""

import sys
from importlib import import_module

from cartcore.pruning import cost_complexity
from cartcore.reading import equation_text, rules

for _package, _name, _module in (
    ("cartcore.tree", "pruning", cost_complexity),
    ("cartcore.tree", "equation_text", equation_text),
    ("cartcore.export", "reading", rules),
):
    sys.modules[f"{_package}.{_name}"] = _module
    setattr(import_module(_package), _name, _module)
