from collections import Counter
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import collect, sampled_episodes
from numpy.testing import assert_array_equal
from PIL import Image

AGG = collect(sampled_episodes(0, 80))
RGB = np.arange(5 * 6 * 3, dtype=np.uint8).reshape(5, 6, 3)


def shown(axes):
    """Return the id that each Axes shows, given `str` as the show function."""
    return [int(ax.texts[0].get_text()) for ax in axes if ax.axison]


def test_the_samples_that_were_wrong_most_often_and_those_of_one_class():
    table = AGG.per_sample().query("errors > 0")
    axes = AGG.plot_samples(str)
    assert shown(axes) == list(table.index[:12])
    assert "wrong {errors} of {queries}".format(**table.iloc[0]) in axes[0].get_xlabel()
    assert shown(AGG.plot_samples(str, 3, true=2)) == list(
        table.query("class_id == 2").index[:3]
    )
    titles = [AGG.plot_samples(str, true=c)[0].figure.get_suptitle() for c in (None, 2)]
    assert [" ".join(title.split()) for title in titles] == [
        "Samples that were wrong most often",
        "Samples of 2 that were wrong most often",
    ]


def test_a_cell_shows_its_samples_beside_the_supports_that_drew_them():
    wrong = AGG.mistakes(2, 0)
    rows = [shown(row) for row in AGG.plot_samples(str, true=2, pred=0)]
    counts = Counter(wrong["sample"])
    assert [counts[row[0]] for row in rows] == sorted(counts.values(), reverse=True)
    for sample, *supports in rows:
        drew = Counter(wrong["pred_support"][wrong["sample"] == sample].sum())
        assert [drew[s] for s in supports] == [n for _, n in drew.most_common(2)]


def saved(_):
    Image.fromarray(RGB).save("sample.png")
    return Path("sample.png")


@pytest.mark.parametrize(
    "show",
    [
        lambda _: RGB,
        lambda _: RGB / 255,
        lambda _: RGB.astype(int),
        lambda _: RGB.transpose(2, 0, 1),
        lambda _: Image.fromarray(RGB),
        lambda _: pytest.importorskip("torch").tensor(RGB / 255).permute(2, 0, 1),
        saved,
    ],
)
def test_forms_of_images(show):
    [ax] = AGG.plot_samples(show, 1)
    assert_array_equal(ax.images[0].get_array()[..., :3], RGB)


@pytest.mark.parametrize(
    "image", [np.array([[-2.0, 0, 2]]), Image.fromarray(np.uint16([[0, 1000, 2000]]))]
)
def test_other_ranges_are_stretched_and_not_clipped(image):
    [ax] = AGG.plot_samples(lambda _: image, 1)
    assert ax.images[0].get_array().tolist() == [[0, 128, 255]]


def test_long_text_stays_text_and_inside_its_tile():
    axes = AGG.plot_samples(lambda s: f"Is it $5 or ${s}? " + "Where is my card " * s)
    axes[0].figure.draw_without_rendering()
    for ax in axes:
        box = ax.texts[0].get_window_extent()
        assert ax.texts[0].get_text().startswith(r"Is it \$5 or \$")
        assert ax.bbox.contains(*box.min)
        assert ax.bbox.contains(*box.max)


@pytest.mark.parametrize(
    ("show", "message"),
    [
        (lambda s: {}[s], "KeyError"),
        (lambda _: (RGB, 0), "the image alone"),
        (lambda _: np.zeros(9), r"shape \(9,\)"),
        (lambda _: None, "NoneType"),
        (lambda _: Path("absent.png"), "absent.png"),
    ],
)
def test_a_show_that_fails_names_the_sample_and_leaves_no_figure(show, message):
    with pytest.raises(
        ValueError, match=f"sample {AGG.per_sample().index[0]}: .*{message}"
    ):
        AGG.plot_samples(show)
    assert not plt.get_fignums()


def test_a_perfect_run():
    [ax] = collect([([0], [0], [0], {"query_ids": [1]})]).plot_samples(str)
    assert ax.texts[0].get_text() == "No mistakes"


def test_a_lone_surrogate_saves():
    [ax] = AGG.plot_samples(lambda _: "cut \ud83d off", 1)
    ax.figure.savefig("gallery.png")
    assert ax.texts[0].get_text() == "cut off"


def test_a_photo_is_upright_as_a_path_and_as_an_image():
    exif = Image.Exif()
    exif[0x0112] = 6  # turned by a quarter
    Image.fromarray(RGB).save("photo.jpg", exif=exif)
    with Image.open("photo.jpg") as image:
        for given in Path("photo.jpg"), image:
            [ax] = AGG.plot_samples(lambda _, given=given: given, 1)
            assert ax.images[0].get_array().shape[:2] == (6, 5)
