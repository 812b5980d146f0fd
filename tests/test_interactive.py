import sys
from pathlib import Path

import pytest
from helpers import ABC, collect
from numpy.testing import assert_allclose, assert_array_equal

import episodic_cm as ecm


def test_the_figure_alone_has_numbers_a_key_and_no_upload_button(browser):
    agg = collect([([0, 1], [0, 0, 1], [0, 1, 1])], num_classes=3)
    agg.plot_interactive("pair").write_html("figure.html")
    browser.open("figure.html", ready=".modebar-btn")
    assert sorted(filter(None, browser.read(".heatmap-label"))) == sorted(
        ["50%", "50%", "0", "100%"]
    )
    assert browser.read(".legendtext") == [
        "no errors",
        "never met",
        "paler: met under 5 times",
    ]
    assert browser.read(".colorbar .xtick, .colorbar .ytick, .colorbar text")[0] == ">0"
    assert browser.point_at(0, 1, 3)[-1] == "50%: 1 of the 2 queries with both on offer"
    assert browser.read("[data-title^=Zoom]")
    assert not browser.read("[data-title*=Share], [data-title*=Cloud]")


def test_repeated_names_keep_their_own_cells():
    cm = ecm.ConfusionMatrix(ABC, class_names=["crane", "crane", "other"])
    trace = cm.plot_interactive(classes=[2, 0]).data[0]
    assert trace.y == ("other", "crane (0)")
    assert len(set(trace.x)) == 3
    assert_allclose(trace.z[0], [8 / 16, 5 / 16, 3 / 16])
    assert_array_equal(trace.customdata[..., 0], [[8, 5, 3], [2, 10, 1]])


def test_pixel_counts_stay_exact():
    counts = [[2**24 + 1, 3], [0, 1]]
    trace = ecm.ConfusionMatrix(counts).plot_interactive(None).data[0]
    assert trace.z.tolist() == trace.customdata[..., 0].tolist() == counts


def test_the_limit():
    with pytest.raises(ValueError, match=r"at most 1,000 classes.*top="):
        ecm.EpisodeAggregator(1001).plot_interactive()


def test_without_plotly_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly.graph_objects", None)
    cm = ecm.ConfusionMatrix(ABC)
    for call in cm.plot_interactive, lambda: cm.report().to_html("page.html"):
        with pytest.raises(ImportError, match=r"pip install.*\[html\]"):
            call()
    assert not list(Path().iterdir())
