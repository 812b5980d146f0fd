import io
import itertools
import shutil
import subprocess
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import ABC, RICE, RICE_NAMES, collect, random_episodes
from matplotlib.colors import to_rgba
from numpy.testing import assert_allclose, assert_array_equal

import episodic_cm as ecm


def cells(ax):
    return ax.collections[0].get_array().filled(np.nan)


def numbers(ax):
    """Return the text of each (row, column)."""
    return {tuple(map(int, t.get_position()[::-1])): t.get_text() for t in ax.texts}


def texts(labels):
    return [label.get_text() for label in labels]


def legend(ax):
    return texts(ax.get_legend().get_texts()) if ax.get_legend() else []


def svg_text(ax):
    file = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    return file.getvalue()


def test_rows_are_true_classes():
    agg = collect([([0, 1], [0, 0, 0, 0, 1], [0, 1, 1, 1, 1])], metadata={"shot": 1})
    ax = agg.plot()
    assert numbers(ax) == {(0, 0): "0.25", (0, 1): "0.75", (1, 0): "0", (1, 1): "1.00"}
    assert cells(ax).tolist() == [[0.25, 0.75], [0, 1]]
    assert ax.yaxis_inverted()
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("True class", "Predicted class")
    assert ax.get_title() == "2-way 1-shot, 1 episode"
    assert ecm.ConfusionMatrix(ABC).plot().collections[0].get_clim() == (0, 1)


@pytest.mark.parametrize("by", [True, "true", "pred", "all", "pair"])
def test_cells_are_the_normalised_matrix_less_the_pairs_that_never_met(by):
    agg = collect(random_episodes(0, 8), num_classes=13)
    expected = agg.normalized("true" if by is True else by)
    expected[agg.exposure == 0] = np.nan
    ax = agg.plot(by)
    assert_array_equal(cells(ax), expected)
    assert set(numbers(ax)) == set(zip(*np.nonzero(~np.isnan(expected)), strict=True))
    assert legend(ax) == ["no data", *(["met under 5 times"] if by == "pair" else [])]


def test_pair_rates_from_few_meetings_are_hatched():
    agg = collect(random_episodes(0, 40), num_classes=12)
    [hatched] = [each for each in agg.plot("pair").collections if each.get_hatch()]
    covered = [
        [
            any(box.contains_point((j + 0.5, i + 0.5)) for box in hatched.get_paths())
            for j in range(12)
        ]
        for i in range(12)
    ]
    assert_array_equal(covered, (agg.meetings > 0) & (agg.meetings < 5))
    large = collect(random_episodes(0, 40), num_classes=200)
    veil = large.plot("pair").images[0].get_array()[..., 3]
    assert_array_equal(veil > 0, (large.meetings > 0) & (large.meetings < 5))


def test_no_data_is_grey_and_zero_is_not():
    ax = ecm.ConfusionMatrix([[1, 0], [0, 0]]).plot(None, annotate=False)
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1]
    zero, no_data = (
        pixels[int(y), int(x), :3].tolist()
        for x, y in ax.transData.transform([(1.5, 0.5), (1.5, 1.5)])
    )
    assert no_data == [220] * 3
    assert min(zero) > 240


def test_numbers_do_not_mislead():
    cm = ecm.ConfusionMatrix([[2**53 + 1, 110], [0, 1]])
    assert texts(cm.plot().texts)[:2] == [">.99", "<.01"]
    for counts in None, False:
        assert texts(cm.plot(counts).texts)[:2] == ["9007199254740993", "110"]


@pytest.mark.parametrize("options", [{}, {"cmap": "viridis"}, {"split_colors": True}])
def test_numbers_contrast_with_their_cells(options):
    ax = ecm.ConfusionMatrix(np.arange(49).reshape(7, 7)).plot(None, **options)
    mesh = ax.collections[0]
    fills = mesh.to_rgba(cells(ax))
    if "split_colors" in options:
        fills[np.diag_indices(7)] = ax.collections[1].get_facecolor()

    def luminance(color):
        rgb = np.array(to_rgba(color)[:3])
        linear = np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    for text, fill in zip(ax.texts, fills.reshape(-1, 4), strict=True):
        darker, lighter = sorted([luminance(text.get_color()), luminance(fill)])
        assert lighter / darker >= 4.5


def test_zooming_keeps_whole_run_denominators():
    cm = ecm.ConfusionMatrix(ABC, class_ids=[7, 8, 9], class_names=["a", "b", "c"])
    ax = cm.plot(classes=[9, 7])
    assert_allclose(cells(ax), [[8 / 16, 5 / 16, 3 / 16], [2 / 13, 10 / 13, 1 / 13]])
    assert texts(ax.get_xticklabels()) == ["c", "a", "other"]
    assert texts(ax.get_yticklabels()) == ["c", "a"]
    assert_allclose(cells(cm.plot("pred", classes=[9, 7]))[0], [8 / 13, 5 / 17])
    assert texts(cm.plot(top=2).get_yticklabels()) == ["c", "a"]
    assert cells(cm.plot(top=5)).shape == (3, 3)
    assert cells(ecm.ConfusionMatrix(np.eye(4)).plot(top=2)).shape == (2, 3)


def test_top_shows_the_classes_of_the_strongest_confusions(omniglot):
    top = omniglot.top_confusions(3)
    ax = omniglot.plot("pair", top=6)
    shown = [omniglot.class_names.index(name) for name in texts(ax.get_yticklabels())]
    assert {*top["true"], *top["pred"]} <= set(shown)
    assert_array_equal(cells(ax), omniglot.normalized("pair")[np.ix_(shown, shown)])


def test_orders():
    matrix = np.array([[9, 0, 3, 0], [0, 5, 0, 4], [2, 0, 20, 0], [0, 3, 0, 1]])
    cm = ecm.ConfusionMatrix(matrix, class_groups=["y", "x", "x", "y"])

    def shown(order):
        ax = cm.plot(None, order=order)
        ids = [int(text) for text in texts(ax.get_yticklabels())]
        assert texts(ax.get_xticklabels()) == texts(ax.get_yticklabels())
        assert_array_equal(cells(ax), matrix[np.ix_(ids, ids)])
        return ids

    assert shown("matrix") == [0, 1, 2, 3]
    assert shown("recall") == [3, 1, 0, 2]
    assert shown("group") == shown(None) == [0, 3, 1, 2]
    assert set(shown("cluster")[:2]) in ({0, 2}, {1, 3})


def test_many_classes_split_the_scale_and_name_the_groups(omniglot):
    ax, rates = omniglot.plot(), omniglot.normalized()
    errors, diagonal = ax.collections[:2]
    assert not ax.texts
    assert errors.get_rasterized()
    assert np.isnan(cells(ax).diagonal()).all()
    assert errors.get_clim()[1] == (rates - np.diag(rates.diagonal())).max()
    assert errors.to_rgba(0.0) == (1, 1, 1, 1) != errors.to_rgba(1e-9)
    assert_allclose(diagonal.get_facecolor(), mpl.colormaps["Blues"](rates.diagonal()))
    assert legend(ax) == ["no errors", "no data"]
    assert texts(ax.child_axes[-1].get_xticklabels()) == [
        "Balinese",
        "Greek",
        "Korean",
        "Latin",
    ]
    assert omniglot.plot(vmax=0.5).collections[0].get_clim()[1] == 0.5


def assert_tidy(ax):
    ax.figure.draw_without_rendering()
    box, page = ax.get_tightbbox(), ax.figure.bbox
    assert (box.min >= page.min).all()
    assert (box.max <= page.max).all()
    for labels in ax.get_xticklabels(), ax.get_yticklabels(), ax.texts:
        boxes = [t.get_window_extent() for t in labels if t.get_rotation() % 90 == 0]
        assert not any(a.padded(-1).overlaps(b) for a, b in itertools.pairwise(boxes))


@pytest.mark.parametrize(
    ("size", "name"), [(1, "{}"), (2, "{}"), (26, "c{}"), (77, "W{:039}"), (351, "{}")]
)
def test_nothing_overlaps_or_is_cut_off(size, name):
    names = [name.format(n) for n in range(size)]
    agg = collect(random_episodes(0, 300, range(size)), class_names=names)
    for plot in (
        agg.plot,
        agg.plot_recall,
        agg.plot_confusions,
        ecm.compare(agg, agg).plot,
    ):
        assert_tidy(plot())


@pytest.mark.parametrize("size", [None, 4, 40])
def test_an_empty_aggregator_draws(size):
    agg = ecm.EpisodeAggregator(size)
    for plot in agg.plot, agg.plot_recall, agg.plot_confusions:
        ax = plot()
        assert ax.get_title() == "No episodes yet"
        assert_tidy(ax)


def test_no_cell_is_under_a_pixel_and_lone_errors_are_marked():
    matrix = np.eye(1100, dtype=int)
    matrix[3, 900] = 1
    cm = ecm.ConfusionMatrix(matrix)
    assert min(cm.plot().bbox.size) >= 1100
    ax = cm.plot(ax=plt.subplots()[1])
    assert ax.collections[-1].get_offsets().tolist() == [[900.5, 3.5]]


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_a_subplot_leaves_its_neighbours_and_the_settings_alone(omniglot, layout):
    figure, axes = plt.subplots(2, 3, figsize=(16, 10), layout=layout)
    settings = dict(mpl.rcParams)
    plots = [omniglot.plot, omniglot.plot_recall, omniglot.plot_confusions]
    plots += [ecm.compare(omniglot, omniglot).plot, ecm.ConfusionMatrix(ABC).plot]
    for ax, plot in zip(axes.flat, plots, strict=False):
        others = [other for other in axes.flat if other is not ax]
        before = [other.get_position().bounds for other in others]
        assert plot(ax=ax) is ax
        if layout is None:
            assert [other.get_position().bounds for other in others] == before
    if layout is None:
        figure.tight_layout()
    figure.draw_without_rendering()
    boxes = [ax.get_tightbbox(for_layout_only=True) for ax in axes.flat]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert figure.axes[:6] == list(axes.flat)
    assert plt.gca() is axes[-1, -1]
    assert (len(plt.get_fignums()), *figure.get_size_inches()) == (1, 16, 10)
    assert dict(mpl.rcParams) == settings


@pytest.mark.parametrize("backend", ["pdf", "svg"])
@pytest.mark.parametrize("own_axes", [True, False])
def test_vector_backends_lay_out_as_agg_does(omniglot, backend, own_axes):
    def layout():
        ax = omniglot.plot(top=6, ax=None if own_axes else plt.subplots()[1])
        plt.close()  # before the backend is switched
        return [*ax.get_position().extents, *ax.figure.get_size_inches() / 10]

    expected = layout()
    plt.switch_backend(backend)
    try:
        assert_allclose(layout(), expected, atol=0.02)
    finally:
        plt.switch_backend("agg")


def test_names_are_not_formulas():
    names = ["a$$b", "$5-$10", r"\$x_{"]
    agg = collect(
        random_episodes(0, 9, range(3)), class_names=names, class_groups=names
    )
    for plot in (
        agg.plot,
        agg.plot_recall,
        agg.plot_confusions,
        ecm.compare(agg, agg).plot,
    ):
        drawn = svg_text(plot(title="$1 or $2"))
        assert all(name in drawn for name in [*names, "$1 or $2"])


def test_chinese_uses_an_installed_font():
    query = ["fc-list", ":lang=zh"]
    if not shutil.which(query[0]) or not subprocess.check_output(query):
        pytest.skip("no Chinese font")
    cm = ecm.ConfusionMatrix(
        RICE, class_names=RICE_NAMES, class_groups=list("甲甲乙乙")
    )
    heatmap = cm.plot(title="水稻", xlabel="预测", ylabel="真实")
    for ax in heatmap, cm.plot_recall(), cm.plot_confusions():
        for name in "figure.png", "figure.pdf":
            ax.figure.savefig(name)  # a missing glyph would warn, and so fail
        families = ax.get_yticklabels()[0].get_fontfamily()
        assert not any("Last Resort" in family for family in families)
    assert texts(heatmap.get_yticklabels()) == RICE_NAMES


def test_without_a_font_one_warning_says_what_to_install(monkeypatch):
    fonts = mpl.font_manager.fontManager
    bundled = Path(mpl.get_data_path())
    own = [font for font in fonts.ttflist if Path(font.fname).is_relative_to(bundled)]
    monkeypatch.setattr(fonts, "ttflist", own)
    monkeypatch.setattr(mpl.font_manager, "findSystemFonts", list)
    with pytest.warns(UserWarning, match="Noto Sans CJK") as caught:
        ax = ecm.ConfusionMatrix(RICE, class_names=RICE_NAMES).plot()
    assert len(caught) == 1
    if any(font.name.startswith("Last Resort") for font in own):
        ax.figure.savefig("figure.png")


def dots_and_intervals(ax):
    """Return the rows of (low, value, high), from the top."""
    dots = np.concatenate(
        [line.get_xydata() for line in ax.lines if line.get_marker() == "o"]
    )
    bars = np.array([bar for lines in ax.collections for bar in lines.get_segments()])
    low, high = bars[np.argsort(bars[:, 0, 1]), :, 0].T
    assert ax.yaxis_inverted()
    return np.column_stack([low, dots[np.argsort(dots[:, 1]), 0], high])


def test_interval_plots_show_their_tables(omniglot):
    weakest = omniglot.per_class().nsmallest(8, "recall")
    ax = omniglot.plot_recall(8)
    assert_allclose(
        dots_and_intervals(ax), weakest[["recall_low", "recall", "recall_high"]]
    )
    assert texts(ax.get_yticklabels()) == weakest["name"].tolist()

    top = omniglot.top_confusions(15)
    ax = omniglot.plot_confusions()
    assert_allclose(dots_and_intervals(ax), top[["low", "estimate", "high"]])
    assert texts(ax.get_yticklabels()) == list(
        top["true_name"] + " → " + top["pred_name"]
    )
    assert "provisional" in ax.get_title()

    early = collect(ecm.datasets.omniglot_episodes(600, checkpoint="early"))
    result = ecm.compare(omniglot, early)
    ax = result.plot()
    table = result.per_class.set_index("name").loc[texts(ax.get_yticklabels())]
    assert_allclose(dots_and_intervals(ax), table[["low", "difference", "high"]])
    assert table["difference"].is_monotonic_decreasing
    assert table["significant"].sum() == result.per_class["significant"].sum()


def test_a_bare_matrix_has_dots_without_intervals():
    cm = ecm.ConfusionMatrix(ABC)
    for ax, first in (cm.plot_recall(), 8 / 16), (cm.plot_confusions(), 5 / 16):
        assert ax.lines[0].get_xdata()[0] == first
        assert not ax.collections


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normalize": "row"}, "normalize must be"),
        ({"normalize": "pair"}, "need episodes"),
        ({"classes": [0, 777]}, "classes holds 777"),
        ({"classes": [0], "top": 1}, "not both"),
        ({"top": 0}, "top must be at least 1"),
        ({"order": "name"}, "order must be"),
        ({"order": "group"}, "needs groups"),
        ({"vmax": 0}, "vmax must be"),
        ({"cmap": "nope"}, "nope"),
        ({"annotate": True}, "at most 150 classes"),
    ],
)
def test_a_bad_option_leaves_no_figure(options, message):
    with pytest.raises(ValueError, match=message):
        ecm.ConfusionMatrix(np.eye(151)).plot(**options)
    assert not plt.get_fignums()
