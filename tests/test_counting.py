"""The counts are the sum of what was added, whichever way it came in."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import collect, random_episodes, sklearn_matrix
from numpy.testing import assert_array_equal

import episodic_cm as ecm


def singly(episodes):
    return collect(episodes)


def as_scores_and_global_labels(episodes):
    agg = ecm.EpisodeAggregator()
    for classes, gt, pred in episodes:
        answers = np.eye(len(classes))[pred] if len(classes) > 1 else classes[pred]
        agg.add_episode(classes, classes[gt], answers, label_space="global")
    return agg


def in_batches(episodes):
    agg = ecm.EpisodeAggregator()
    for _, alike in itertools.groupby(episodes, lambda e: (len(e[0]), len(e[1]))):
        agg.add_episodes(*map(np.array, zip(*alike, strict=True)))
    return agg


def as_masks(episodes):
    agg = ecm.EpisodeAggregator(ignore_index=255)
    for number, (classes, gt, pred) in enumerate(episodes):
        padding = 0, 40_000 * (number % 2)  # masks among ordinary episodes
        agg.add_episode(
            classes, np.pad(gt, padding, constant_values=255), np.pad(pred, padding)
        )
    return agg


def from_a_table(episodes):
    rows = [
        (number, classes.tolist(), *query)
        for number, (classes, gt, pred) in enumerate(episodes)
        for query in zip(classes[gt], classes[pred], strict=True)
    ]
    frame = pd.DataFrame(rows, columns=["n", "list", "y", "guess"])
    frame["job"] = id(episodes)  # so that the ids of two parts differ
    return ecm.from_predictions(
        frame, episode=["job", "n"], true="y", pred="guess", offered="list"
    )


def saved_half_way(episodes):
    collect(episodes[::2]).save("half.npz")
    agg = pickle.loads(pickle.dumps(ecm.load("half.npz")))
    for episode in episodes[1::2]:
        agg.add_episode(*episode)
    return agg


WAYS_IN = [
    singly,
    as_scores_and_global_labels,
    in_batches,
    as_masks,
    from_a_table,
    saved_half_way,
]


@pytest.mark.parametrize("seed", range(30))
def test_any_episodes_in_any_split_and_any_way_in_give_the_summed_matrix(seed):
    rng = np.random.default_rng(seed)
    ids = [range(2), range(7), [90, 3, 41, 8], list("abcde")][seed % 4]
    sizes = {"way": 2, "queries": 4} if seed % 3 else {}
    # Few different episodes, so that many come twice.
    pool = random_episodes(seed, 15, ids, skill=rng.choice([0, 0.9, 1]), **sizes)
    episodes = [pool[n] for n in rng.integers(15, size=80)]
    cuts = [0, *sorted(rng.integers(81, size=5)), 80]
    splits = [episodes[start:stop] for start, stop in itertools.pairwise(cuts)]
    parts = [add(s) for add, s in zip(rng.permutation(WAYS_IN), splits, strict=True)]
    for whole in ecm.merge(parts), sum(parts):
        whole.save("whole.npz")
        assert whole.num_episodes == 80
        assert ecm.load("whole.npz") == whole
        assert_array_equal(whole.matrix, sklearn_matrix(episodes, whole.class_ids))
        assert_array_equal(whole.exposure, collect(episodes).exposure)


def answered(class_lists, seed=0, skill=0.8, queries=15):
    rng, episodes = np.random.default_rng(seed), []
    for classes in class_lists:
        gt = np.repeat(range(len(classes)), queries)
        guesses = rng.integers(len(classes), size=len(gt))
        episodes.append(
            (classes, gt, np.where(rng.random(len(gt)) < skill, gt, guesses))
        )
    return episodes


def test_a_loop_over_all_pairs_keeps_every_round():
    agg = collect(answered([*itertools.combinations(range(5), 2)] * 60))
    assert agg.num_episodes == agg.episode_accuracy().n == 600


def test_query_masks_that_cycle_with_fresh_supports():
    masks = random_episodes(0, 346, range(6), way=2)
    rng, agg = np.random.default_rng(1), ecm.EpisodeAggregator()
    for classes, gt, _ in itertools.islice(itertools.cycle(masks), 1000):
        agg.add_episode(classes, gt, gt ^ (rng.random(len(gt)) < 0.2))
    assert agg.num_episodes == agg.episode_accuracy().n == 1000
    assert "class lists start again at episode #346" in str(agg.report())


def test_two_jobs_that_cover_all_subsets_merge():
    subsets = list(itertools.combinations(range(7), 5))
    a, b = (collect(answered(subsets, seed)) for seed in range(2))
    assert (a + b).episode_accuracy().n == 42


def test_a_merge_drops_nothing_where_one_part_ends_as_another_begins():
    episodes = list(ecm.datasets.omniglot_episodes(100))
    parts = [collect((episodes + episodes[:4])[rank::8]) for rank in range(8)]
    assert ecm.merge(parts).num_episodes == sum(parts).num_episodes == 104


@pytest.mark.parametrize(
    "scores",
    [[[0, 1, 2], [2, 1, 0]], [[1, 1, 1], [1, 1, 1]], [[np.inf] * 3, [0, 1, 0]]],
    ids=["votes", "ties", "no finite score"],
)
def test_checks_on_the_wiring_apply_to_the_first_episode_only(scores):
    usual = ([4, 5, 6], [0, 1], np.eye(3, dtype=int)[:2])
    odd = ([4, 5, 6], [0, 1], scores)
    with pytest.raises(ValueError, match=r"topk|no class wins"):
        collect([odd, usual])
    expected = [(c, gt, np.argmax(pred, axis=1)) for c, gt, pred in (usual, odd)]
    batched = ecm.EpisodeAggregator()
    batched.add_episodes(*zip(usual, odd, strict=True))
    assert collect([usual, odd]) == batched == collect(expected)


def test_a_class_list_as_panets_loader_makes_it(torch):
    agg = collect([([0, torch.tensor([3])], [0, 1], [1, 1])])
    assert (agg.class_ids, agg.matrix.tolist()) == ([0, 3], [[0, 1], [0, 1]])


def test_metadata_is_never_stale_and_never_half_changed():
    collect([([0], [0], [0])], metadata={"cfg": {"lr": 1}}).save("run.npz")
    agg = ecm.load("run.npz")
    before = agg.report()
    agg.metadata["cfg"]["lr"] = 2
    assert "'lr': 2" in str(agg.report())
    assert "'lr': 1" in str(before)
    with pytest.raises(TypeError, match=r"\.item\(\)"):
        agg.metadata |= {"p": object()}
    assert agg.metadata == {"cfg": {"lr": 2}}


def test_a_stray_answer_is_not_sent_to_ignore_index():
    with pytest.raises(ValueError, match=r"pred holds -1.*no_answer=") as caught:
        collect([([0, 1], [0], [-1])])
    assert "ignore_index" not in str(caught.value)
