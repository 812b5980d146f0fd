import re

import nbclient
import nbformat
import pytest
from helpers import ROOT, python_blocks

import episodic_cm as ecm

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# test_recipes.py supplies the loops that the recipes need.
WITH_CODE = [
    page
    for page in PAGES
    if python_blocks(page.read_text("utf-8")) and page.name != "recipes.md"
]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, capsys):
    text, names = page.read_text("utf-8"), {}
    for code in python_blocks(text):
        exec(code, names)
    printed = capsys.readouterr().out.splitlines()
    for shown in re.findall(
        r"^```text output\n(.*?)^```", text, re.DOTALL | re.MULTILINE
    ):
        assert set(shown.splitlines()) - {"..."} <= set(printed)
    assert any(isinstance(value, ecm.EpisodeAggregator) for value in names.values())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    for link in re.findall(r'(?:\]\(|src=")(?!http)([^)"]+)', text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ], link


def test_the_reference_names_all_that_is_public():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    agg = ecm.EpisodeAggregator()
    names = [
        *ecm.__all__,
        *dir(agg),
        *dir(ecm.ConfusionMatrix),
        *agg.report().to_dict(),
    ]
    public = [name for name in names if not name.startswith("_")]
    assert [name for name in public if not re.search(rf"[`.]{name}\b", reference)] == []


def pictures(notebook):
    outputs = [out for cell in notebook.cells for out in cell.get("outputs", [])]
    assert not [out for out in outputs if out.get("name") == "stderr"]
    return sum("image/png" in out.get("data", {}) for out in outputs)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.stem
)
def test_notebooks_run_and_are_committed_with_their_pictures(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(path, as_version=4)
    committed = pictures(notebook)
    strict = "import warnings; warnings.simplefilter('error')"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(strict))
    nbclient.execute(notebook, timeout=300)
    assert pictures(notebook) == committed > 0
