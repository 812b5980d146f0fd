import runpy
import sys
import zipfile

import numpy as np
import pytest
from helpers import ROOT, collect
from numpy.testing import assert_array_equal
from PIL import Image

from episodic_cm.datasets import load_omniglot, omniglot_episodes, omniglot_image


def test_the_bundle():
    data = load_omniglot()
    assert data.embeddings.shape == (114, 20, 64)
    sizes = np.unique(list(data.class_groups.values()), return_counts=True)[1]
    assert sizes.tolist() == [24, 24, 40, 26]
    assert (ROOT / "episodic_cm/datasets/omniglot.npz").stat().st_size < 10**6


def test_the_names_fit_the_drawings():
    data = load_omniglot()
    id_of = {name: class_id for class_id, name in data.class_names.items()}
    centres = data.embeddings.mean(axis=1)
    for latin, greek in "oο", "xχ", "kκ":
        distances = np.linalg.norm(centres - centres[id_of[f"Latin {latin}"]], axis=1)
        assert distances.argsort()[1] == id_of[f"Greek {greek}"]


def test_the_drawings_are_in_the_order_of_the_embeddings():
    images = np.array([omniglot_image(sample) for sample in range(2280)])
    ink = (images == 0).sum(axis=(1, 2))
    features = np.column_stack(
        [load_omniglot().embeddings.reshape(-1, 64), np.ones(2280)]
    )

    def unexplained(values):
        """Fit within classes, so that a drawing out of place within one shows too."""
        centred = [
            (v := each.reshape(114, 20, -1)) - v.mean(axis=1, keepdims=True)
            for each in (features, values)
        ]
        x, y = (each.reshape(2280, -1) for each in centred)
        return (
            np.square(y - x @ np.linalg.lstsq(x, y, rcond=None)[0]).sum()
            / np.square(y).sum()
        )

    assert (
        unexplained(ink)
        < 0.6
        < 0.9
        < unexplained(np.roll(ink.reshape(114, 20), 1, axis=1))
    )
    assert ink[1261] == ink[1260:1280].min()  # the Korean 16 that is only dots
    assert (
        ROOT / "episodic_cm/datasets/omniglot_drawings.npz"
    ).stat().st_size < 500_000
    for sample in -1, 2280:
        with pytest.raises(ValueError, match="sample_id must be"):
            omniglot_image(sample)


def test_episodes_follow_their_options():
    options = {
        "way": 3,
        "shot": 5,
        "queries": 2,
        "classes": [4, 50, 99, 100],
        "seed": 3,
    }
    final, again, early = (
        list(omniglot_episodes(50, checkpoint=checkpoint, **options))
        for checkpoint in ("final", "final", "early")
    )
    agg = collect(final)
    assert agg.class_ids == options["classes"]
    assert agg.episodes()[["way", "queries"]].drop_duplicates().to_numpy().tolist() == [
        [3, 6]
    ]
    assert agg.episodes().equals(collect(again).episodes())
    assert_array_equal(agg.exposure, collect(early).exposure)
    assert agg.episode_accuracy().low > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shot": 6}, "21, but a class has 20 drawings"),
        ({"classes": [1, 2]}, "only 2 classes"),
        ({"classes": [-1]}, "classes holds -1"),
        ({"checkpoint": "best"}, "'final' or 'early'"),
    ],
)
def test_bad_options_are_refused_at_the_call(options, message):
    with pytest.raises(ValueError, match=message):
        omniglot_episodes(**options)


@pytest.mark.usefixtures("torch")
def test_the_training_example_on_made_up_archives(monkeypatch):
    pytest.importorskip("tqdm")
    script = runpy.run_path(ROOT / "examples/omniglot_protonet.py")
    rng = np.random.default_rng(0)
    with zipfile.ZipFile("images.zip", "w") as archive:
        for alphabet in script["TRAIN_ALPHABETS"] + script["TEST_ALPHABETS"]:
            for character, drawing in np.ndindex(2, 5):
                name = f"images/{alphabet}/character0{character + 1}/0{drawing}.png"
                with archive.open(name, "w") as file:
                    Image.fromarray(rng.random((30, 30)) < 0.8).save(file, "png")
    monkeypatch.setattr(sys, "argv", ["train", ".", "--steps", "2"])
    script["main"]()
    with np.load("omniglot.npz") as arrays:
        assert arrays["names"][2:4].tolist() == ["Greek α", "Greek β"]
        assert arrays["final"].shape == (8, 5, 64)
        assert not np.array_equal(arrays["final"], arrays["early"])
