import io
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest

from cartcore import DecisionTreeClassifier, export_graphviz
from specimens import KINDS, chain, fit_on_noise, mixed_table

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def drawn(source, kind):
    """The words that Graphviz draws for each node or edge, by its title."""
    svg = subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True)
    assert not svg.stderr
    groups = ElementTree.fromstring(svg.stdout).iterfind(f".//{{*}}g[@class='{kind}']")
    return {g.find("{*}title").text: [text.text for text in g.iterfind("{*}text")] for g in groups}


@needs_dot
@pytest.mark.parametrize("kind", KINDS)
def test_graphviz_draws_every_branch(kind):
    model = fit_on_noise(kind, mixed_table(0, 60))
    options = dict.fromkeys(["filled", "rounded", "leaves_parallel", "rotate", "impurity"], True)
    tree = model.tree_
    links = zip(tree.children_left, tree.children_right, strict=True)
    expected = {
        f"{node}->{child}" for node, pair in enumerate(links) for child in pair if child > 0
    }
    assert set(drawn(export_graphviz(model, **options), "edge")) == expected


@needs_dot
@pytest.mark.parametrize("name", ['"]; a -> b; //', "\\N \\l \\", "&lt; <b>"])
def test_users_words_stay_text(name):
    model = DecisionTreeClassifier().fit(pd.DataFrame({name: [0, 1]}), [0, 1])
    source = export_graphviz(model, class_names=[name, "yes"], special_characters=True)
    assert drawn(source, "edge")["0->1"] == [f"{name} <= 0.5"]
    assert drawn(source, "node")["1"] == [name, "1 row, 0% yes"]


def test_the_text_is_returned_or_written(tmp_path):
    options = {"feature_names": ["年龄"], "max_depth": 1, "node": 1, "precision": 2}
    text = export_graphviz(chain(5), out_file=None, **options)
    assert '1 -> 9 [label="年龄 > 3.50"]' in text
    assert "4 leaves not shown" in text
    assert export_graphviz(chain(5), tmp_path / "tree.dot", **options) is None
    export_graphviz(chain(5), file := io.StringIO(), **options)
    assert (tmp_path / "tree.dot").read_text("utf-8") == file.getvalue() == text
