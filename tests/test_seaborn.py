"""The heatmap as a seaborn user meets it."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import ABC, collect, random_episodes
from numpy.testing import assert_allclose, assert_array_equal
from test_plots import assert_tidy, cells, numbers, texts

import episodic_cm as ecm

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
    assert cells(cm.plot(None, classes=["crane (1)", "ibis"])).tolist() == [
        [11, 3],
        [3, 8],
    ]
