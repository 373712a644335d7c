"""Every public name has a docstring, and every parameter is described.

A docstring describes a parameter under "Args:", or says that "parameters are as in `Other`".
"""

import dataclasses
import inspect
import re
from functools import reduce

import pytest

import cartcore
from cartcore.reading.equation_text import Equation
from cartcore.reading.reasons import Account, Reasons
from cartcore.reading.rules import Explanation, Rule
from cartcore.tree import Equations, Tree
from cartcore.tree.conditions import Condition
from cartcore.tree.schema import Column

RECORDS = [cartcore.Split, Rule, Explanation, Condition, Equation, Tree, Equations, Column]
RECORDS += [Reasons, Account]
POINTER = re.compile(r"[Pp]arameters\s+are\s+as\s+in\s+`([\w.]+)`(?:\s+and\s+`([\w.]+)`)?")


def public_names():
    for name in cartcore.__all__:
        yield name
        for member, value in inspect.getmembers(getattr(cartcore, name)):
            if member[0] != "_" and (inspect.isfunction(value) or isinstance(value, property)):
                yield f"{name}.{member}"


def find(name):
    return reduce(getattr, name.split("."), cartcore)


def entries(thing, section):
    """The names and descriptions under one heading of a docstring."""
    body = re.search(rf"^{section}:\n((?: .*\n?)+)", inspect.cleandoc(thing.__doc__), re.MULTILINE)
    found = re.findall(r"^ {4}(\w+): (.+(?:\n {8}.+)*)", body[1] if body else "", re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in found}


def described(name):
    """The parameters that a docstring describes, and those of the docstrings that it points to."""
    names = set(entries(find(name), "Args"))
    pointer = POINTER.search(find(name).__doc__)
    for other in filter(None, pointer.groups() if pointer else ()):
        is_sibling = other.partition(".")[0] not in cartcore.__all__
        names |= described(f"{name.partition('.')[0]}.{other}" if is_sibling else other)
    return names


def parameters(name):
    thing = find(name)
    if isinstance(thing, property) or thing in (*RECORDS, cartcore.NotFittedError):
        return set()
    return set(inspect.signature(thing).parameters) - {"self"}


def test_every_public_name_has_a_docstring():
    # A dataclass without a docstring gets its signature as one.
    texts = {name: find(name).__doc__ for name in public_names()}
    assert [name for name, text in texts.items() if not text or text.startswith(f"{name}(")] == []


def test_every_parameter_is_described():
    lacking = {name: parameters(name) - described(name) for name in public_names()}
    assert {name: names for name, names in lacking.items() if names} == {}


def test_nothing_is_described_that_is_not_a_parameter():
    stale = {name: entries(find(name), "Args").keys() - parameters(name) for name in public_names()}
    assert {name: names for name, names in stale.items() if names} == {}


@pytest.mark.parametrize("record", RECORDS)
def test_every_field_of_a_result_is_described(record):
    is_dataclass = dataclasses.is_dataclass(record)
    fields = record.__dataclass_fields__ if is_dataclass else record._fields
    assert list(entries(record, "Attributes")) == list(fields)
