import inspect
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


def public_calls():
    """Yield the name and the object of each public class, function and method."""
    found = {name: getattr(ecm, name) for name in ecm.__all__}
    found |= {f"datasets.{n}": getattr(ecm.datasets, n) for n in ecm.datasets.__all__}
    found |= {"distributed.all_gather": ecm.distributed.all_gather}
    for name, value in found.items():
        if callable(value):
            yield name, value
        for method, call in inspect.getmembers(value, inspect.isroutine):
            is_ours = "episodic_cm" in (getattr(call, "__module__", None) or "")
            if inspect.isclass(value) and is_ours and not method.startswith("_"):
                yield f"{name}.{method}", call


def test_each_public_call_has_an_example_and_a_page():
    calls, api = dict(public_calls()), (ROOT / "docs/api.rst").read_text("utf-8")
    assert {"Table.to_latex", "ConfusionMatrix.from_labels", "merge"} <= calls.keys()
    assert type(ecm.EpisodeAggregator().report()) is calls["Report"]
    assert [name for name, call in calls.items() if ">>>" not in call.__doc__] == []
    for name in calls:
        is_method = name.rpartition(".")[0] in calls  # which its class's page lists
        assert is_method or re.search(rf"[ .]{name}$", api, re.MULTILINE), name


def test_the_reference_names_the_keys_of_a_report():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    keys = ecm.EpisodeAggregator().report().to_dict()
    assert [key for key in keys if f"`{key}`" not in reference] == []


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
