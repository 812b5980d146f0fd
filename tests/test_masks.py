"""Episodes of very many queries, on the host and on a GPU."""

from functools import partial

import numpy as np
import pytest
from helpers import collect, sampled_episodes, sklearn_matrix
from numpy.testing import assert_array_equal

import episodic_cm as ecm

CLASSES, SIZE = np.array([7, 0, 20]), 70_001
GPU = pytest.mark.gpu


def mask(seed, run_length=97):
    labels = np.random.default_rng(seed).integers(3, size=(2, SIZE))
    gt, pred = labels.repeat(run_length, axis=1)[:, :SIZE]
    return gt, np.roll(pred, 5)


@pytest.fixture(params=["numpy", "cpu", pytest.param("cuda", marks=GPU)])
def put(request):
    """Return a function that puts an array in some place."""
    if request.param == "numpy":
        return np.array
    return partial(request.getfixturevalue("torch").tensor, device=request.param)


@pytest.mark.parametrize("run_length", [1, 97])
@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float32])
@pytest.mark.parametrize("label_space", ["local", "global"])
@pytest.mark.parametrize("answers", ["labels", "scores"])
def test_counts_are_those_of_scikit_learn(put, run_length, dtype, label_space, answers):
    gt, pred = mask(0, run_length)
    ignored = np.arange(SIZE) % 1000 < 30
    expected = sklearn_matrix([(CLASSES, gt[~ignored], pred[~ignored])], range(21))
    scores = np.eye(3, dtype=np.float32)[pred]
    if label_space == "global":
        gt, pred = CLASSES[gt], CLASSES[pred]
    gt, pred = (np.where(ignored, 255, labels).astype(dtype) for labels in (gt, pred))
    scores[ignored] = np.nan
    pred = scores if answers == "scores" else pred

    one, batch = (ecm.EpisodeAggregator(21, ignore_index=255) for _ in range(2))
    options = {"label_space": label_space}
    one.add_episode(CLASSES.tolist(), put(gt), put(pred), episode_id=1, **options)
    assert_array_equal(one.matrix, expected)
    both = [CLASSES, CLASSES], [np.full_like(gt, 255), gt], [pred, pred], [0, 1]
    *arguments, ids = (put(np.array(each)) for each in both)
    batch.add_episodes(*arguments, episode_ids=ids, **options)
    assert batch == one


@pytest.mark.parametrize("run_length", [1, 97])
@pytest.mark.parametrize("label_space", ["local", "global"])
@pytest.mark.parametrize("stray", [-1, 3, 21, -(2**63), 2**32])
@pytest.mark.parametrize("side", ["gt", "pred"])
def test_one_stray_label_is_refused(put, run_length, label_space, stray, side):
    labels = dict(zip(["gt", "pred"], mask(1, run_length), strict=True))
    if label_space == "global":
        labels = {name: CLASSES[each] for name, each in labels.items()}
    labels[side][-1] = stray
    agg = ecm.EpisodeAggregator()
    with pytest.raises(ValueError, match=f"{side} holds {stray},"):
        agg.add_episode(*map(put, [CLASSES, *labels.values()]), label_space=label_space)
    assert agg.num_episodes == 0


def test_faulty_scores_and_class_lists_are_refused(put):
    gt, pred = mask(2)
    agg, scores = ecm.EpisodeAggregator(), np.eye(3)[pred]
    with pytest.raises(ValueError, match="repeats the id 4"):
        agg.add_episode(put([4, 4, 5]), put(gt), put(scores))
    with pytest.raises(ValueError, match="same score"):
        agg.add_episode(CLASSES, put(gt), put(0 * scores))
    for row, message in ([1, np.nan, 0], "NaN"), ([-np.inf] * 3, "all -inf"):
        scores[9] = row
        with pytest.raises(ValueError, match=message):
            agg.add_episode(CLASSES, put(gt), put(scores))
    assert agg.num_episodes == 0


def test_masks_follow_the_rules_on_repeats_and_samples(put):
    agg, (gt, pred) = ecm.EpisodeAggregator(), map(put, mask(3))
    for _ in range(2):
        agg.add_episode(list("abc"), gt, pred, episode_id="first")
    assert agg.num_episodes == 1
    with pytest.raises(ValueError, match="already recorded"):
        agg.add_episode(list("abc"), pred, gt, episode_id="first")
    with pytest.raises(ValueError, match="query_ids"):
        collect(sampled_episodes(0, 1)).add_episode([0, 1, 2], gt, pred)


def test_every_argument_may_be_on_a_device(put):
    drawn, agg = sampled_episodes(0, 20), ecm.EpisodeAggregator()
    for number, (*episode, ids) in enumerate(drawn):
        given = {name: put(values) for name, values in ids.items()}
        agg.add_episode(*map(put, episode), episode_id=put(number), **given)
    assert agg == collect(drawn, range(20))


@GPU
@pytest.mark.parametrize("module", ["cupy", "jax.numpy"])
@pytest.mark.parametrize("size", [75, SIZE])
def test_other_frameworks_on_a_gpu(module, size):
    xp = pytest.importorskip(module)
    gt, pred = (each[:size] for each in mask(6, 1))
    assert "cuda" in str(xp.asarray(gt).device).lower()
    for answers in pred, np.eye(3, dtype=np.float16)[pred]:
        agg = ecm.EpisodeAggregator(21)
        agg.add_episode(*map(xp.asarray, (CLASSES, gt, answers)))
        assert_array_equal(agg.matrix, sklearn_matrix([(CLASSES, gt, pred)], range(21)))


@pytest.mark.parametrize(
    "classes", [[0, 5], [3, 9], [-4, -1], [10**9, 10**9 + 2], [1, 10**9], [-(2**63), 4]]
)
def test_global_ids_of_any_range(classes):
    agg = ecm.EpisodeAggregator()
    gt = np.array(classes)
    agg.add_episode(classes, gt, gt[[1, 1]], label_space="global")
    assert agg.matrix.tolist() == [[0, 1], [0, 1]]
    for stray in {-2, 0, 2, classes[1] + 1, 2**63 - 1, -(2**63)} - set(classes):
        with pytest.raises(ValueError, match=f"pred holds {stray},"):
            agg.add_episode(classes, gt, np.full(2, stray), label_space="global")


def test_large_ids_stay_exact_beside_a_mask_of_small_ones():
    classes = np.array([[1, 2], [2**60, 2**60 + 1]], np.uint64)
    agg, masks = ecm.EpisodeAggregator(), classes.repeat(20_000, axis=1)
    agg.add_episodes(classes, masks, masks, label_space="global")
    assert agg.class_counts.tolist() == [20_000] * 4
