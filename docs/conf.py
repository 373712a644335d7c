"""The site. Its source is the repository's root, so a link that works there works here too."""

import re
import shutil
from pathlib import Path

project = "cartcore"
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "examples/data/README.md"]
exclude_patterns = [".*", "build", "docs/templates"]
templates_path = [str(Path(__file__).with_name("templates"))]
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_argparse_cli",
]
myst_heading_anchors = 3
smartquotes = False  # "gini" is to be typed as it stands

autodoc_typehints = "none"
napoleon_use_ivar = True
add_module_names = False
toc_object_entries_show_parents = "hide"
python_maximum_signature_line_length = 100

# In a docstring, `name` links to that object if there is one. It must, if it looks like a class.
default_role = "py:obj"
nitpicky = True
nitpick_ignore_regex = [
    ("py:obj", r"(?!cartcore\.|[A-Z][a-z]).*"),
    ("py:class", r".*"),  # the types in annotations, most of which are not public
]

highlight_language = "none"  # for blocks that name no language
html_theme = "furo"
html_title = "cartcore"
html_show_copyright = False
html_copy_source = False

# The README's table of pages is the site's menu too.
PAGE_IN_TABLE = re.compile(r"^\| \[.+?\]\((\S+)\.md\)", re.MULTILINE)
MORE_PAGES = {"docs/reference": ["docs/api", "docs/flags"], "CHANGELOG": ["examples/data/README"]}


def add_menu(app, name, source):
    if name == root_doc:
        listed = PAGE_IN_TABLE.findall(source[0])
        pages = [page for first in listed for page in (first, *MORE_PAGES.get(first, ()))]
        source[0] += "\n".join(["\n```{toctree}", ":hidden:", *pages, "```"])


def link_pages(app, what, name, thing, options, lines):
    """A docstring names a page by its path, which suits help(). Here that becomes a link."""
    lines[:] = [re.sub(r"\b(docs/[\w-]+)\.md", r":doc:`/\1`", line) for line in lines]


def copy_home_page(app, error):
    if error is None and app.builder.name == "html":
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_menu)
    app.connect("autodoc-process-docstring", link_pages)
    app.connect("build-finished", copy_home_page)
