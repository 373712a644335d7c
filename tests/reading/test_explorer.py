"""The page of export_html, used in headless Chromium as a reader would use it."""

import html
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from cartcore import DecisionTreeClassifier, DecisionTreeRegressor, export_html, rules
from specimens import chain

HELPERS = """
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((each) => each.textContent);
const fire = (id, event) => document.getElementById(id).dispatchEvent(event);
const press = (key) => fire("tree", new KeyboardEvent("keydown", { key }));
const type = (words) => { all("#search")[0].value = words; fire("search", new Event("input")); };
const section = (name) =>
  [...all("aside h2").find((h) => h.textContent.startsWith(name)).nextSibling.childNodes]
    .map((each) => each.textContent);
const seen = {};
"""


@pytest.fixture
def browse(tmp_path):
    """Opens a page and runs some steps in it. Gives what they put in `seen`."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")

    def run(page, steps):
        script = f"""<script>{{ {HELPERS}
            try {{ {steps} }} catch (error) {{ seen.error = error.stack; }}
            document.body.dataset.seen = JSON.stringify(seen); }}</script></body>"""
        (path := tmp_path / "page.html").write_text(page.replace("</body>", script), "utf-8")
        flags = ["--headless", "--no-sandbox", "--window-size=1200,800", "--dump-dom"]
        flags += [f"--user-data-dir={tmp_path}/profile", "--host-resolver-rules=MAP * ~NOTFOUND"]
        done = subprocess.run([chromium, *flags, path.as_uri()], capture_output=True, timeout=120)
        seen = json.loads(html.unescape(re.search(r'data-seen="(.*?)"', done.stdout.decode())[1]))
        assert "error" not in seen, seen["error"]
        return seen

    return run


def test_a_reader_folds_searches_and_reads_a_rule(browse):
    name, label = "</script><b>城市</b> <!--", "<i>$data</i>"
    levels = [f"<u>{at:02}" for at in range(30)]
    X = pd.DataFrame({name: levels * 3, "age": np.repeat([20, 30, 40], 30)})
    model = DecisionTreeClassifier().fit(
        X, np.where((X[name] < levels[20]) & (X["age"] > 25), label, "no")
    )
    [rule] = (rule for rule in rules(model) if rule.prediction == label)
    steps = f"""
        seen.opened = texts(".question");
        all("#fold")[0].click(); seen.folded = texts(".question");
        all(".row[aria-expanded=false] .fold")[0].click(); seen.unfolded = texts(".question");
        type("AG"); seen.found = texts(".found"); seen.count = texts("#count");
        type("nothing"); seen.none = texts(".question");
        type(""); seen.restored = texts(".question");
        type("{rule.leaf}");
        seen.rule = section("Rule"); seen.levels = section("Levels");
        seen.prediction = section("Prediction"); seen.classes = section("Classes");
        type(""); all(".row")[0].click(); press("ArrowDown"); seen.next = texts("aside h2")[0];
        press("ArrowUp"); press("ArrowLeft"); seen.closed = texts(".question");
        seen.markup = all("b, i, u").length; seen.title = texts("h1");
    """
    seen = browse(export_html(model, title="<b>&"), steps)
    assert len(seen["opened"]) == 5
    assert seen["opened"] == seen["unfolded"] == seen["restored"]
    assert len(seen["folded"]) == 3
    assert any(text.startswith(name) and text.endswith("and 4 more}") for text in seen["opened"])
    assert (seen["found"], seen["count"]) == (["age <= 25", "age > 25"], ["2 found"])
    assert seen["none"] == seen["closed"] == ["all"]
    assert seen["rule"] == list(map(str, rule.conditions))
    assert seen["levels"] == levels[:20]
    assert (seen["prediction"], seen["classes"]) == ([label], [f"{label}: 100%"])
    assert (seen["next"], seen["markup"], seen["title"]) == ("Node 1", 0, ["<b>&"])


def test_at_10000_leaves_only_the_lines_in_sight_exist(browse):
    model = DecisionTreeRegressor().fit(np.arange(10_000)[:, None], np.arange(10_000))
    steps = """
        all("#unfold")[0].click();
        all("#tree")[0].scrollTop = 1e9; fire("tree", new Event("scroll"));
        seen.lines = all(".row").length;
        all(".row").at(-2).click(); seen.rule = section("Rule");
        type("x0"); seen.count = texts("#count");
    """
    seen = browse(export_html(model), steps)
    assert 10 < seen["lines"] < 40
    assert seen["rule"] == [str(rules(model)[-2].conditions[0])]
    assert seen["count"] == ["19,998 found"]


def test_long_lists_of_levels_are_not_repeated_down_a_path(browse):
    X = pd.DataFrame({"c": [f"level {at:03}" for at in range(400)]})
    model = DecisionTreeRegressor(categorical_split="one_vs_rest").fit(X, np.arange(400))
    page = export_html(model)
    assert len(page) < 400 * 1000
    deepest = int(model.tree_.depths().argmax())
    seen = browse(page, f'type("{deepest}"); seen.levels = section("Levels");')
    assert seen["levels"] == X["c"][model.apply(X) == deepest].tolist()


def test_the_page_names_no_other_file():
    assert not re.search(r"https?:|\b(src|href)=|url\(|@import", export_html(chain(3), node=1))


def test_a_notebook_gets_the_top_of_a_large_tree_in_a_sandbox():
    shown = chain(5000)._repr_mimebundle_()["text/html"]
    assert shown.startswith('<iframe sandbox="allow-scripts"')
    assert "Cut at depth 999: the whole tree has depth 5,000" in shown
    assert len(shown) < 1_000_000
