"""The manual as a site."""

import shutil
import subprocess
import sys

import pytest
from helpers import ROOT


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("pydata_sphinx_theme")
    source = tmp_path_factory.mktemp("source")  # as the build writes into docs/
    for folder in "docs", "notebooks", "episodic_cm/datasets":
        skipped = shutil.ignore_patterns("api", "*.py[co]")
        shutil.copytree(ROOT / folder, source / folder, ignore=skipped)
    for name in "README.md", "CHANGELOG.md":
        shutil.copy(ROOT / name, source)
    built = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "sphinx", "-q", "-c", source / "docs"]
    subprocess.run([*command, source, built], check=True, cwd=ROOT)
    return built


def test_no_page_slides_sideways_on_a_phone(chromium, site):
    calls = sorted(site.glob("docs/api/*.html"), key=lambda page: -len(page.name))
    pages = [*site.glob("*.html"), *site.glob("docs/*.html"), *calls[:3]]
    pages += [*site.glob("notebooks/*.html"), *site.glob("docs/api/*all_gather.html")]
    sliding = []
    for page in pages:
        chromium.open(page, 360, 700, ready="body")
        if chromium.execute_script(
            "return [...document.querySelectorAll('html, .bd-article-container')]"
            ".some((each) => each.scrollWidth > each.clientWidth)"
        ):
            sliding.append(page.name)
    chromium.get_log("browser")  # the theme asks for MathJax, and is not under test
    assert sliding == []


def test_search_results_name_their_class(chromium, site):
    chromium.open(site / "search.html", address="?q=plot", ready="ul.search a")
    chromium.until(lambda: "finished" in chromium.one(".search-summary").text)
    titles = chromium.read("ul.search li > a")
    chromium.get_log("browser")  # a page from a file cannot fetch the excerpts
    assert {"Table.plot", "Comparison.plot"} <= set(titles)
    assert len(set(titles)) == len(titles)
