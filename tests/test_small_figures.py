"""Figures at the width of a paper's column, in several styles."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pytest
import seaborn as sns
from helpers import ABC, collect, sampled_episodes
from matplotlib.colors import LogNorm
from matplotlib.text import Text
from test_seaborn import long_names

import episodic_cm as ecm

LONG = [f"Black-throated Blue Warbler, adult male no. {n:x}" for n in range(12)]
AGG = collect(sampled_episodes(0, 150, size=12), class_names=LONG)
RESULT = ecm.compare(
    AGG, collect(sampled_episodes(1, 150, size=12)), names=("ProtoNet", "MAML")
)
MANY = collect(
    sampled_episodes(0, 300, size=114), num_classes=114, class_groups=list("ab") * 57
)
STYLES = {
    "default": {},
    "serif": {"font.family": "serif", "font.size": 8},
    "talk": {**sns.axes_style("whitegrid"), **sns.plotting_context("talk")},
}
PLOTS = {
    "heatmap": lambda **place: AGG.plot("pair", **place),
    "zoom": lambda **place: AGG.plot(top=3, **place),
    "groups": MANY.plot,
    "thinned": lambda **place: MANY.plot(order="matrix", **place),
    "recall": lambda **place: AGG.plot_recall(8, **place),
    "confusions": lambda **place: AGG.plot_confusions(5, **place),
    "differences": lambda **place: RESULT.plot(6, **place),
    "difference": lambda **place: RESULT.plot_matrix(top=5, **place),
}


def drawn_texts(figure, monkeypatch):
    """Return the texts that a draw really puts on the page."""
    seen, draw = {}, Text.draw
    monkeypatch.setattr(
        Text,
        "draw",
        lambda text, renderer: (seen.setdefault(text), draw(text, renderer)),
    )
    figure.draw_without_rendering()
    return [text for text in seen if text.get_visible() and text.get_text()]


def assert_legible(figure, monkeypatch):
    texts = drawn_texts(figure, monkeypatch)
    assert min(text.get_fontsize() for text in texts) >= 6
    boxes = [(text.get_window_extent(), text) for text in texts]
    for box, text in boxes:
        assert figure.bbox.contains(*box.min), text
        assert figure.bbox.contains(*box.max), text
    upright = [
        (box.padded(-1), text) for box, text in boxes if text.get_rotation() % 90 == 0
    ]
    for (a, first), (b, second) in itertools.combinations(upright, 2):
        assert not a.overlaps(b), (first, second)


@pytest.mark.parametrize(
    ("style", "width"), [("default", 3.3), ("serif", 3.3), ("talk", 3.3), ("talk", 6.9)]
)
@pytest.mark.parametrize("plot", [*PLOTS, "gallery"])
def test_a_figure_fits_its_width(plot, style, width, monkeypatch):
    with plt.rc_context(STYLES[style]):
        if plot == "gallery":
            ax = AGG.plot_samples(lambda _: np.eye(3), 5, width=width)[0]
        else:
            ax = PLOTS[plot](width=width)
        assert ax.figure.get_figwidth() == width
        assert_legible(ax.figure, monkeypatch)


@pytest.mark.parametrize("layout", ["tight", "constrained"])
@pytest.mark.parametrize("plot", PLOTS)
def test_equal_subplots_get_equal_type_and_stay_legible(plot, layout, monkeypatch):
    figure, axes = plt.subplots(1, 2, figsize=(6.9, 3.3), layout=layout)
    for ax in axes:
        PLOTS[plot](ax=ax)
    left, right = (
        [text.get_fontsize() for text in ax.get_yticklabels() + list(ax.texts)]
        for ax in axes
    )
    assert left == right
    assert_legible(figure, monkeypatch)


def test_long_names_wrap_and_the_columns_carry_numbers():
    ax = AGG.plot(width=3.3)
    rows = [
        " ".join(label.get_text().replace("-\n", "-").split())
        for label in ax.get_yticklabels()
    ]
    assert rows == [f"{n}. {name}" for n, name in enumerate(LONG, 1)]
    assert all(label.get_text().isdecimal() for label in ax.get_xticklabels())
    assert not ax.texts
    assert len(AGG.plot(width=6.9).texts) == 144


def test_a_long_name_takes_the_lines_that_a_short_one_leaves():
    names = ["Ruby-throated Hummingbird (female, nonbreeding)", *"abcde"]
    agg = collect([([0, n], [0, 1], [1, 1]) for n in range(1, 6)], class_names=names)
    labels = agg.plot_confusions(width=3.3).get_yticklabels()
    assert [label.get_text().count("Hummingbird") for label in labels] == [1] * 5


def test_type_follows_the_settings():
    with plt.rc_context({"font.size": 7, "axes.labelsize": 9, "font.family": "serif"}):
        ax = ecm.ConfusionMatrix(ABC).plot(width=3.3)
    label = ax.get_yticklabels()[0]
    assert (
        ax.xaxis.label.get_fontsize(),
        label.get_fontsize(),
        label.get_fontfamily(),
    ) == (9, 7, ["serif"])


def test_repeated_names_are_told_apart_alike_in_all_figures():
    agg = collect(sampled_episodes(0, 40), class_names=["crane"] * 2 + list("abcd"))
    result = ecm.compare(agg, agg)
    for plot in (
        agg.plot,
        agg.plot_recall,
        result.plot,
        result.plot_matrix,
        lambda: agg.plot_confusions(30),
    ):
        labels = " ".join(label.get_text() for label in plot().get_yticklabels())
        assert (
            labels.count("crane")
            == labels.count("crane (0)") + labels.count("crane (1)")
            > 1
        )


def test_fmt_and_norm():
    cm = ecm.ConfusionMatrix([[1200, 0, 3], [1, 9, 0], [0, 0, 0]])
    assert cm.plot(None, fmt=",d").texts[0].get_text() == "1,200"
    assert cm.plot(fmt=".1%").texts[3].get_text() == "10.0%"
    norm = LogNorm()
    ax = cm.plot(None, norm=norm, annotate=False)
    assert (ax.collections[0].get_clim(), norm.vmin) == ((1, 1200), None)
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1]
    zero, no_data = (
        pixels[int(y), int(x), 0]
        for x, y in ax.transData.transform([(1.5, 0.5), (1.5, 2.5)])
    )
    assert (zero, no_data) == (255, 220)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"annotate": "both"}, "annotate must be True, False or None"),
        ({"split_colors": "no"}, "split_colors must be"),
        ({"fmt": "d"}, "format for rates"),
        ({"norm": 3}, "matplotlib Normalize"),
        ({"norm": LogNorm(), "vmax": 1}, "replaces vmax"),
        ({"width": 237}, "in inches"),
        ({"width": 3.3, "ax": "mine"}, "not both"),
    ],
)
def test_unknown_option_values(options, message):
    with pytest.raises(ValueError, match=message):
        ecm.ConfusionMatrix(ABC).plot(**options)
    assert not plt.get_fignums()


BANK = collect(sampled_episodes(0, 900, size=77), class_names=long_names(77))


def test_many_long_names_leave_the_width_to_the_cells(monkeypatch):
    with plt.rc_context(STYLES["serif"]):
        ax = BANK.plot(width=3.3)
        assert_legible(ax.figure, monkeypatch)
    assert ax.bbox.width > 0.6 * ax.figure.bbox.width
    assert all(label.get_text().isdecimal() for label in ax.get_yticklabels())
    keys = [text.get_window_extent() for text in ax.get_legend().get_texts()]
    assert len(keys) == 3
    assert max(key.y0 for key in keys) < min(key.y1 for key in keys)


@pytest.mark.parametrize("dpi", [110, 150, 250])
@pytest.mark.parametrize("plot", ["confusions", "recall", "differences"])
def test_interval_plots_are_about_square_at_any_resolution(plot, dpi, monkeypatch):
    with plt.rc_context(STYLES["serif"]):
        if plot == "differences":
            other = collect(sampled_episodes(1, 900, size=77))
            ax = ecm.compare(BANK, other).plot(12, width=3.3)
        else:
            ax = getattr(BANK, f"plot_{plot}")(8, width=3.3)
        ax.figure.set_dpi(dpi)
        assert_legible(ax.figure, monkeypatch)
    low, high = ax.get_xlim()
    assert sum(low <= tick <= high for tick in ax.get_xticks()) >= 3
    assert ax.figure.get_figheight() < 1.2 * 3.3
