"""The heatmap as a seaborn user meets it."""

import inspect
import re
import shutil
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import seaborn as sns
from helpers import ABC, collect, random_episodes
from matplotlib.colors import BoundaryNorm, ListedColormap, LogNorm, to_rgba
from matplotlib.font_manager import FontProperties
from numpy.testing import assert_allclose, assert_array_equal
from test_plots import assert_tidy, cells, numbers, texts

import episodic_cm as ecm
from episodic_cm.cli import main

CM = ecm.ConfusionMatrix(ABC, class_ids=[7, 8, 9], class_names=["a", "b", "c"])
WORDS = ["refund", "transfer", "not", "recognised", "withdrawal", "fee", "of", "card"]


def long_names(count):
    rng = np.random.default_rng(0)
    return ["_".join(rng.permutation(WORDS))[:40].rstrip("_") for _ in range(count)]


TWENTY = collect(random_episodes(0, 600, range(20), 5, 75), class_names=long_names(20))


def test_keywords_go_on_to_seaborn_and_win():
    ax = CM.plot(
        annot=True,
        fmt=".1f",
        annot_kws={"size": 17, "color": "red", "va": "top"},
        cbar_kws={"label": "mine", "ticks": [0.5], "orientation": "horizontal"},
        cmap="rocket",
        linewidths=3,
        linecolor=(1, 0, 0),
        square=True,
        vmin=0.1,
        figsize=(5, 6),
    )
    mesh, number = ax.collections[0], ax.texts[0]
    assert (number.get_text(), number.get_size(), number.get_color()) == (
        "0.8",
        17,
        "red",
    )
    assert (mesh.cmap.name, mesh.get_clim(), *mesh.get_linewidth()) == (
        "rocket",
        (0.1, 1),
        3,
    )
    assert (mesh.colorbar.ax.get_xlabel(), *mesh.colorbar.get_ticks()) == ("mine", 0.5)
    assert (ax.get_aspect(), *ax.figure.get_size_inches()) == (1, 5, 6)
    bare = CM.plot(annot=False, cbar=False, xticklabels=False, yticklabels=2)
    assert (len(bare.texts), len(bare.figure.axes), len(bare.get_xticks())) == (0, 1, 0)
    assert texts(bare.get_yticklabels()) == ["a", "c"]


def test_lists_and_arrays_follow_their_classes():
    notes = [[f"{i}{j}" for j in "xyz"] for i in "xyz"]
    mask = np.arange(9).reshape(3, 3) == 2
    ax = CM.plot(
        "pred", classes=["c", "a"], annot=notes, mask=mask, xticklabels=[*"XYZ"]
    )
    assert numbers(ax) == {(0, 0): "zz", (0, 1): "zx", (1, 1): "xx"}
    assert texts(ax.get_xticklabels()) == ["Z", "X"]
    assert numbers(CM.plot(order="recall", annot=CM.to_frame()))[0, 0] == "8"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"anot": True}, TypeError, "keyword 'anot'"),
        ({"top": 2, "xticklabels": ["x", "y"]}, ValueError, "in matrix order"),
        ({"annot": CM.to_frame()[::-1]}, ValueError, "labels of annot"),
        ({"alpha": np.eye(3)}, ValueError, "alpha must be one value"),
        ({"cbar_kws": {"nope": 1}}, TypeError, "nope"),
        ({"figsize": (4, 4), "width": 4}, ValueError, "not both"),
    ],
)
def test_bad_keywords_leave_no_figure(options, error, message):
    with pytest.raises(error, match=message):
        CM.plot(**options)
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    "change",
    [
        plt.tight_layout,
        lambda: plt.xticks(rotation=90),
        lambda: plt.gcf().set_size_inches(12, 11),
    ],
)
def test_it_stays_an_ordinary_figure(change):
    ax = TWENTY.plot()
    change()
    assert_tidy(ax)
    assert (
        not ax.get_legend()
        .get_window_extent()
        .overlaps(ax.xaxis.get_tightbbox().padded(-1))
    )


@pytest.mark.parametrize("split", [False, True])
def test_three_panels_share_one_colour_bar(split):
    figure, axes = plt.subplots(1, 4, figsize=(12, 4), width_ratios=[9, 9, 9, 1])
    for ax in axes[:3]:
        CM.plot(
            ax=ax, cbar=ax is axes[2], cbar_ax=axes[3], split_colors=split, vmax=0.5
        )
    assert figure.axes == list(axes)
    assert axes[2].collections[0].colorbar.ax in [axes[3], *axes[3].child_axes]


def test_asked_for_numbers_are_always_there():
    assert (
        len(TWENTY.plot(annotate=True, ax=plt.subplots(figsize=(4, 3))[1]).texts) == 400
    )


def test_by_default_twenty_classes_number_the_diagonal_and_the_largest_errors():
    ax, errors = TWENTY.plot(), TWENTY.normalized() * (1 - np.eye(20))
    largest = zip(*np.nonzero(errors > np.sort(errors, None)[-41]), strict=True)
    assert set(numbers(ax)) == {*largest, *((n, n) for n in range(20))}
    assert ax.collections[0].get_clim()[1] == errors.max()
    assert TWENTY.plot(cmap="Greens").collections[0].get_clim() == (0, 1)


@pytest.mark.parametrize("by", ["true", "pair"])
def test_eight_long_names_fit_a_column_with_all_their_numbers(by):
    ax = TWENTY.plot(by, top=8, width=3.3)
    assert_tidy(ax)
    columns = cells(ax).shape[1]
    assert len(ax.texts) == 8 * columns
    assert min(text.get_size() for text in ax.texts) >= 6
    assert ax.bbox.width / columns == pytest.approx(ax.bbox.height / 8, rel=0.02)
    for label in texts(ax.get_yticklabels()):
        assert label.split(maxsplit=1)[1].replace("\n", "") in TWENTY.class_names
        assert not re.search("[a-z]\n", label)


def test_a_frame_and_a_notebook_show_the_cells():
    frame = CM.to_frame()
    assert frame.equals(pd.DataFrame(ABC, [*"abc"], [*"abc"]))
    assert_allclose(CM.to_frame("true").sum(axis=1), 1)
    assert_array_equal(ecm.ConfusionMatrix(frame), ABC)
    assert re.search(">c<.*>5<.*>3<.*>8<", CM._repr_html_())


def test_a_name_that_two_classes_share_cannot_choose_one():
    cm = ecm.ConfusionMatrix(ABC, class_names=["crane", "crane", "ibis"])
    with pytest.raises(ValueError, match="several classes are called 'crane'"):
        cm.plot(classes=["crane", "ibis"])
    counts = cells(cm.plot(None, classes=["crane (1)", "ibis"]))
    assert counts.tolist() == [[11, 3, 2], [3, 8, 5]]  # the first crane is "other"


RATES = CM.to_frame("true")
NOTES = [[f"{n}\n({n / 45:.0%})" for n in row] for row in ABC]
LABELS = [
    "auto",
    True,
    False,
    2,
    [],
    [*"xyz"],
    "xyz",
    ("x", "y\nmore", "z"),
    dict(enumerate("xyz")).values(),
    dict.fromkeys("xyz").keys(),
    range(3),
    np.array([1.5, 2, 3]),
    pd.Index([*"xyz"]),
    pd.Series([*"xyz"]),
]
# Each parameter of sns.heatmap, in each form that its docs allow.
FORMS = {
    "vmin": [0.1, -1, np.float32(0.25)],
    "vmax": [0.5, 2, np.float64(0.6)],
    "cmap": [
        "rocket",
        "Greens_r",
        ListedColormap(["red", "blue"]),
        ["red", "#00f"],
        sns.color_palette("mako", 4),
    ],
    "center": [0, 0.5],
    "robust": [True, False],
    "annot": [True, False, ABC, np.array(ABC) / 7, NOTES, CM.to_frame()],
    "fmt": [".2g", ".0%", ".3f", ""],
    "annot_kws": [
        {"size": 7, "c": "red"},
        {"fontsize": "large", "weight": "bold", "ha": "left", "rotation": 30},
        {"fontdict": {"size": 7, "weight": "bold"}},
        {"fontproperties": FontProperties(size=7)},
    ],
    "linewidths": [0, 2.5],
    "linecolor": ["red", (0, 0, 1), "0.5"],
    "cbar": [True, False],
    "cbar_kws": [
        {"label": "x", "shrink": 0.5},
        {"orientation": "horizontal"},
        {"location": "left", "ticks": [0.5]},
    ],
    "cbar_ax": [lambda figure: figure.add_axes((0.9, 0.1, 0.03, 0.8))],
    "square": [True, False],
    "xticklabels": LABELS,
    "yticklabels": LABELS,
    "mask": [np.eye(3, dtype=bool), np.triu(np.ones((3, 3))), RATES > 0.5, False],
    # These go on to pcolormesh.
    "norm": ["log", "symlog", LogNorm(), BoundaryNorm([0, 0.2, 1], 256)],
    "shading": ["auto", "flat"],
    "antialiased": [True],
    "alpha": [0.5],
    "rasterized": [True],
}


def test_the_forms_cover_every_parameter():
    assert set(inspect.signature(sns.heatmap).parameters) - set(FORMS) == {
        "data",
        "ax",
        "kwargs",
    }


@pytest.mark.parametrize(
    ("name", "form"),
    [(name, form) for name in FORMS for form in FORMS[name]],
    ids=lambda each: each if isinstance(each, str) else type(each).__name__,
)
@pytest.mark.filterwarnings("ignore:The set_bad function")  # in seaborn itself
def test_a_parameter_does_what_it_does_in_seaborn(name, form):
    def look(draw):
        figure, ax = plt.subplots()
        options = {"cmap": "Blues", "annot": True, "fmt": ".2f", "linewidths": 1}
        if name not in ("norm", "robust"):
            options |= {"vmin": 0, "vmax": 1}
        if name == "annot":
            options["fmt"] = ""
        elif form is False and name == "robust":
            options |= {"vmin": 0, "vmax": 1}
        draw(ax=ax, **options | {name: form(figure) if name == "cbar_ax" else form})
        figure.draw_without_rendering()
        mesh, bar = ax.collections[0], ax.collections[0].colorbar
        seen = {
            "colours": mesh.to_rgba(mesh.get_array()).round(6).tolist(),
            "numbers": numbers(ax),
            "names": [texts(ax.get_xticklabels()), texts(ax.get_yticklabels())],
            "lines": [*mesh.get_linewidth(), *mesh.get_edgecolor()[0]],
            "mesh": (mesh.get_alpha(), mesh.get_rasterized(), ax.get_aspect()),
            "bar": bar and (bar.orientation, len(figure.axes)),
        }
        if name == "annot_kws":
            number = ax.texts[0]
            seen["font"] = (
                number.get_size(),
                number.get_weight(),
                number.get_ha(),
                number.get_rotation(),
            )
            seen["is red"] = to_rgba(number.get_color()) == (1, 0, 0, 1)
        return seen

    assert look(CM.plot) == look(lambda **options: sns.heatmap(RATES, **options))


def test_a_zoom_shows_its_errors_on_their_own_scale(omniglot):
    ax = omniglot.to_matrix().plot(top=12)
    mesh, _, other = ax.collections[:3]
    errors = cells(ax)[:, :12] * (1 - np.eye(12))
    assert mesh.get_clim()[1] == np.nanmax(errors) < cells(ax)[:, 12].max()
    assert mesh.colorbar.extend == "neither"
    assert len(ax.texts) == 12 * 13 - np.isnan(errors).sum()  # grey ones have none
    assert np.ptp(other.get_facecolor()[:, :3]) < 0.05
    assert texts(omniglot.plot(top=40).get_legend().get_texts())[-1].startswith(
        "other: "
    )


@pytest.mark.parametrize(
    "options",
    [
        {"cmap": "Blues"},
        {"norm": "log"},
        {"center": 0.5},
        {"robust": True},
        {"vmin": 0, "vmax": 1},
    ],
)
def test_a_scale_of_the_users_is_the_only_one(omniglot, options):
    assert not np.isnan(cells(omniglot.plot(**options)).diagonal()).any()
    errors, diagonal = omniglot.plot(split_colors=True, **options).collections[:2]
    assert errors.cmap(0.8) != diagonal.cmap(0.8)


def test_vmax_alone_keeps_both_scales():
    errors, diagonal = TWENTY.plot(vmax=0.05).collections[:2]
    assert (errors.get_clim()[1], diagonal.get_clim()[1]) == (0.05, 1)


@pytest.mark.parametrize("place", [{}, {"width": 3.3}])
def test_line_breaks_get_their_room(place):
    names = [f"class {n}\n(n = 60)" for n in range(8)]
    ax = ecm.ConfusionMatrix(np.eye(8)).plot(
        annot=np.full((8, 8), "12\n34%"), xticklabels=names, yticklabels=names, **place
    )
    assert_tidy(ax)
    assert ax.texts[0].get_window_extent().height < ax.bbox.height / 8
    assert all(label.endswith("\n(n = 60)") for label in texts(ax.get_yticklabels()))


@pytest.mark.parametrize(
    "plot", [CM.plot, CM.plot_recall, ecm.EpisodeAggregator().plot]
)
def test_an_empty_figure_or_subplot_is_drawn_into(plot):
    figure = plt.figure(figsize=(5, 4))
    assert_tidy(ax := plot())
    assert (ax.figure, len(plt.get_fignums())) == (figure, 1)
    assert plot().figure is not figure
    plt.figure()
    for place in 1, 2:
        ax = plt.subplot(1, 2, place)
        assert plot() is ax


def test_names_may_move_to_the_top():
    ax = ecm.ConfusionMatrix(
        np.eye(9), class_names=[f"a class called {n}" for n in range(9)]
    ).plot()
    ax.xaxis.tick_top()
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert max(box.y1 for box in boxes) < ax.title.get_window_extent().y0
    assert min(box.y0 for box in boxes) > ax.bbox.y1 - 2


def test_an_empty_run_leaves_the_texts_of_an_axes_alone():
    note = plt.subplots()[1].text(9, 9, "mine", color="red")
    ecm.EpisodeAggregator(3).plot(ax=note.axes)
    assert (note.get_color(), note.axes.texts[:]) == ("red", [note])


def test_the_hatch_stays_clear_of_the_numbers():
    agg = collect(random_episodes(0, 40), num_classes=12)
    for number in agg.plot("pair").texts:
        column, row = map(int, number.get_position())
        assert bool(number.get_bbox_patch()) == (agg.meetings[row, column] < 5)


def test_text_stays_text_under_pgf():
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    names = ["R&D #1", "$5 <b> 9%", "Greek ω"]
    cm = ecm.ConfusionMatrix([[999, 1, 0], [1, 2, 3], [0, 0, 1]], class_names=names)
    cm.save_log("log.txt")
    with plt.rc_context({"pgf.texsystem": "pdflatex"}):
        assert main(["plot", "log.txt", "-o", "heatmap.pgf"]) == 0
        ax = cm.plot_confusions(title="Q&A")
        ax.set_xlabel(r"$\beta$")
        ax.figure.savefig("dots.pgf")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{pgf}\def\mathdefault#1{#1}\begin{document}"
        r"\input{heatmap.pgf}\newpage\input{dots.pgf}\end{document}"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True
    )
    text = "".join(
        subprocess.check_output(["pdftotext", "paper.pdf", "-"], text=True).split()
    )
    assert all(
        part in text for part in ["R&D#1", "$5<b>9%", "ω", "<.01", ">.99", "Q&A", "β"]
    )
    assert texts(ax.get_yticklabels())[0].startswith(r"\$5 <b>")
