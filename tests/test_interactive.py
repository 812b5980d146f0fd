import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ABC, collect
from numpy.testing import assert_allclose, assert_array_equal
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

import episodic_cm as ecm

NAMES = [
    "<b>a</b> &amp; $x$",
    "</script><img src=x onerror=document.title=1>",
    "猫%{z}",
]


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking"
    )
    flags += " disable-component-update disable-sync window-size=1300,1500"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"  # Chromium does not start as root without it
    for flag in flags.split():
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def read(browser, selector):
    script = (
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    )
    return browser.execute_script(script, selector)


def hover(browser, row, column, size):
    area = browser.find_element("css selector", ".nsewdrag")
    x = ((column + 0.5) / size - 0.5) * area.rect["width"]
    y = ((row + 0.5) / size - 0.5) * area.rect["height"]
    webdriver.ActionChains(browser).move_to_element_with_offset(area, x, y).perform()
    return WebDriverWait(browser, 20).until(lambda _: read(browser, ".hovertext .line"))


@pytest.mark.parametrize("size", [3, 40])
@pytest.mark.parametrize(
    ("column", "count"), [(1, 3), (0, 1)], ids=["error", "diagonal"]
)
def test_the_page_in_a_browser(browser, size, column, count):
    agg = collect(
        [([0, 1], [0, 0, 0, 0, 1], [0, 1, 1, 1, 1]), ([2, 0], [0], [1])],
        num_classes=size,
        class_names=dict(enumerate(NAMES)),
        metadata={"shot": "<i>"},
    )
    agg.report().to_html("page.html")
    browser.get(Path("page.html").resolve().as_uri())
    WebDriverWait(browser, 20).until(lambda _: read(browser, ".ytick text"))
    assert hover(browser, 0, column, size) == [
        f"true: {NAMES[0]}",
        f"predicted: {NAMES[column]}",
        f"count: {count}",
        "exposure: 4",
        f"share of the true class: {count / 4}",
    ]
    assert NAMES[0] in read(browser, ".ytick text")
    if size == 3:
        assert read(browser, ".xtick text") == NAMES
    assert {NAMES[0], NAMES[2]} <= set(read(browser, "td"))
    assert browser.title == "2-way <i>-shot, 2 episodes"
    assert not read(browser, "b, i, img")
    assert read(browser, ".modebar-btn[data-title^=Zoom]")
    assert not read(browser, ".modebar-btn[data-title*=Share]")
    assert (
        browser.execute_script("return performance.getEntriesByType('resource')") == []
    )


def test_the_figure_alone_has_no_upload_button(browser):
    ecm.ConfusionMatrix(ABC).plot_interactive().write_html("figure.html")
    browser.get(Path("figure.html").resolve().as_uri())
    WebDriverWait(browser, 20).until(lambda _: read(browser, ".modebar-btn"))
    assert not read(browser, "[data-title*=Share], [data-title*=Cloud]")


def test_repeated_names_keep_their_own_cells():
    cm = ecm.ConfusionMatrix(ABC, class_names=["crane", "crane", "other"])
    [trace] = cm.plot_interactive(classes=[2, 0]).data
    assert trace.y == ("other", "crane (0)")
    assert len(set(trace.x)) == 3
    assert_allclose(trace.z[0], [8 / 16, 5 / 16, 3 / 16])
    assert_array_equal(trace.customdata[..., 0], [[8, 5, 3], [2, 10, 1]])


def test_the_page_of_any_size():
    ecm.EpisodeAggregator().report().to_html("empty.html")
    assert "No episodes yet" in Path("empty.html").read_text("utf-8")
    agg = collect([(np.arange(5), [0], [1])], num_classes=20_000)
    agg.report().to_html("large.html")
    assert "400 most confused classes" in Path("large.html").read_text("utf-8")


def test_without_plotly_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly.graph_objects", None)
    cm = ecm.ConfusionMatrix(ABC)
    for call in cm.plot_interactive, lambda: cm.report().to_html("page.html"):
        with pytest.raises(ImportError, match=r"pip install.*\[html\]"):
            call()
    assert not list(Path().iterdir())
