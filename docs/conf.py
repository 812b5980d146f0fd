"""Sphinx's settings. `make docs` builds the site in build/docs/.

The source folder is the repository's root, so that the links between the README, the
docs and the notebooks are the same on the site as in the repository.
"""

import importlib
import re
import shutil
from pathlib import Path

import episodic_cm

project, release = "episodic_cm", episodic_cm.__version__
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]

root_doc = "README"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "docs/*.md",
    "docs/api.rst",
    "docs/api/*.rst",
    "episodic_cm/datasets/README.md",
    "notebooks/*.ipynb",
]
templates_path = [str(Path(__file__).parent / "site")]
myst_heading_anchors = 3
nb_execution_mode = "off"  # the tests run them

# Some file systems would take this page for that of the class Table.
autosummary_filename_map = {"episodic_cm.table": "episodic_cm.table-function"}
default_role = "py:obj"  # `add_episode` in a docstring links to its page
add_module_names = toc_object_entries = False
autodoc_typehints = "none"  # the docstrings say them better
numpydoc_show_class_members = False  # site/class.rst lists them

html_theme = "pydata_sphinx_theme"
html_static_path, html_css_files = ["site/static"], ["site.css"]
html_title = f"{project} {release}"
html_show_copyright = html_show_sourcelink = html_copy_source = False
html_use_index = False  # the API's page lists the same calls
html_theme_options = {"header_links_before_dropdown": 6}
# Only the API and the notebooks have pages under them to list.
html_sidebars = {"README": [], "CHANGELOG": [], "docs/[!an]*": [], "episodic_cm/**": []}

# Tables of contents are added here, since they would be noise in the Markdown.
CONTENTS = {
    "README": [
        "Questions <docs/questions>",
        "Recipes <docs/recipes>",
        "Notebooks <docs/notebooks>",
        "Statistics <docs/statistics>",
        "Figures <docs/figures>",
        "API <docs/api>",
        "Reference <docs/reference>",
        "Methods <docs/methods>",
        "docs/files",
        "docs/calibration",
        "docs/performance",
        "docs/development",
        "CHANGELOG",
        "Sample data <episodic_cm/datasets/README>",
    ],
    "docs/notebooks": ["../notebooks/*"],
}


def is_property(module, class_name, name):
    owner = getattr(importlib.import_module(module), class_name)
    return isinstance(getattr(owner, name, None), property)


autosummary_context = {"is_property": is_property}
suppress_warnings = ["config.cache"]  # a function cannot be cached, and we build afresh


def add_contents(app, page, source):
    if page in CONTENTS:
        entries = "\n".join(CONTENTS[page])
        source[0] += f"\n```{{toctree}}\n:hidden:\n:glob:\n\n{entries}\n```\n"


# In the README and the page of questions, the names that stand for our objects.
OWNERS = {
    "ecm": "episodic_cm",
    "agg": "episodic_cm.EpisodeAggregator",
    "verdict": "episodic_cm.Comparison",
}
CALL = re.compile(rf"(?<![`\[])`(?P<text>({'|'.join(OWNERS)})\.(\w+)[^`]*)`(?!\])")


def link_calls(app, page, source):
    """Link the calls that answer questions to the API, which is only on the site."""

    def linked(call):
        return f"{{py:obj}}`{call['text']} <{OWNERS[call[2]]}.{call[3]}>`"

    if page in ("README", "docs/questions"):
        source[0] = CALL.sub(linked, source[0])


def add_index(app, error):
    if not error:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("source-read", link_calls)
    app.connect("build-finished", add_index)
