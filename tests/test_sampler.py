import hashlib
import pickle
from collections import Counter

import numpy as np
import pytest
from helpers import sklearn_matrix
from numpy.testing import assert_array_equal
from scipy import stats

import episodic_cm as ecm

LABELS = np.random.default_rng(0).permutation(
    np.repeat([30, 10, 50, 20, 40], range(5, 10))
)
OPTIONS = {"way": 3, "shot": 2, "queries": 3}


def plain(episode):
    return [np.asarray(field).tolist() for field in episode]


def model(query_ids):
    return query_ids % 3


def evaluate(episodes):
    agg = ecm.EpisodeAggregator()
    for episode in episodes:
        agg.add(episode, model(episode.query_ids))
    return agg


def test_episodes_are_pinned():
    sampler = ecm.EpisodeSampler(np.arange(40) % 5, way=2, shot=1, queries=2, seed=7)
    assert plain(sampler[3]) == [
        "4924ba46-7:3",
        [4, 0],
        [34, 0],
        [0, 1],
        [5, 10, 14, 4],
        [1, 1, 0, 0],
    ]
    everything = repr([plain(episode) for episode in sampler]).encode()
    assert hashlib.sha256(everything).hexdigest()[:16] == "b934c6afede4c0a6"


@pytest.mark.parametrize("kind", [np.uint8, str])
@pytest.mark.parametrize(
    ("way", "shot", "queries"), [(2, 1, 1), (5, 5, 15), (12, 19, 1), (2, 1, 19)]
)
def test_a_loop_gives_the_episodes_that_indexing_gives(kind, way, shot, queries):
    labels = np.random.default_rng(0).permutation(
        np.arange(12).repeat(range(20, 56, 3))
    )
    sampler = ecm.EpisodeSampler(
        labels.astype(kind), way=way, shot=shot, queries=queries, episodes=450
    )
    one_by_one = [sampler[number] for number in range(450)]
    assert list(sampler) == one_by_one
    assert sampler[400:3:-7] == one_by_one[400:3:-7]
    for found, expected in zip(sampler[:1][0], one_by_one[0], strict=True):
        assert type(found) is type(expected)
        if isinstance(found, np.ndarray):
            assert (found.dtype, found.flags.writeable) == (expected.dtype, True)
            assert found.flags.c_contiguous


@pytest.mark.parametrize(
    "labels", [LABELS, LABELS.astype(np.uint8), LABELS.astype(str)]
)
def test_episodes_are_valid(labels):
    sampler = ecm.EpisodeSampler(labels, episodes=50, **OPTIONS)
    for _, classes, support, support_labels, queries, gt in sampler:
        assert len(set(classes)) == 3
        assert len({*support, *queries}) == 15
        assert_array_equal(np.array(classes)[support_labels], labels[support])
        assert_array_equal(np.array(classes)[gt], labels[queries])
        assert (np.bincount(support_labels).tolist(), np.bincount(gt).tolist()) == (
            [2] * 3,
            [3] * 3,
        )
    agg = evaluate(sampler)
    episodes = [(e.classes, e.gt, model(e.query_ids)) for e in sampler]
    assert_array_equal(agg.matrix, sklearn_matrix(episodes, agg.class_ids))
    assert agg.per_sample()["supports"].sum() == 300


def test_every_choice_is_as_likely():
    sampler = list(ecm.EpisodeSampler(LABELS, episodes=3000, **OPTIONS))
    for draws, choices in [
        ([tuple(e.classes) for e in sampler], 60),
        ([tuple(e.support_ids[:2]) for e in sampler if e.classes[0] == 30], 20),
        ([s for e in sampler for s in e.query_ids if LABELS[s] == 40], 9),
        ([(e.gt[0], e.gt[-1]) for e in sampler if e.gt[0] != e.gt[-1]], 6),
    ]:
        counts = list(Counter(draws).values())
        assert len(counts) == choices
        assert stats.chisquare(counts).pvalue > 0.001


def test_an_episode_depends_on_the_arguments_and_its_number_alone():
    short, long = (
        ecm.EpisodeSampler(LABELS, episodes=n, **OPTIONS) for n in (5, 10**12)
    )
    twin = pickle.loads(pickle.dumps(short))
    assert plain(short[-1]) == plain(long[np.int64(4)]) == plain(twin[3:][1])
    changes = [{}, {"seed": 1}, {"seed": -1}, {"shot": 1}]
    ids = [
        e.id
        for c in changes
        for e in ecm.EpisodeSampler(LABELS, episodes=5, **OPTIONS | c)
    ]
    assert len(set(ids)) == 20
    with pytest.raises(IndexError):
        short[5]


def test_a_second_pass_changes_nothing():
    sampler = ecm.EpisodeSampler(LABELS, episodes=20, **OPTIONS)
    assert evaluate([*sampler[:12], *sampler]) == evaluate(sampler)


@pytest.mark.filterwarnings(
    "ignore:os.fork:RuntimeWarning", "ignore:.*fork:DeprecationWarning"
)
@pytest.mark.parametrize("labels", [LABELS, LABELS.astype(str)], ids=["int", "str"])
@pytest.mark.parametrize("batch_size", [None, 1, 3])
def test_a_data_loader_with_workers_and_padded_ranks(torch, labels, batch_size):
    sampler, parts = ecm.EpisodeSampler(labels, episodes=20, **OPTIONS), []
    for rank in range(3):
        share = torch.utils.data.DistributedSampler(sampler, 3, rank)
        workers = 1 if rank == 0 else 0
        parts.append(
            evaluate(
                torch.utils.data.DataLoader(
                    sampler, batch_size, sampler=share, num_workers=workers
                )
            )
        )
    merged, expected = ecm.merge(parts), evaluate(sampler)
    assert sum(part.num_episodes for part in parts) == 21
    assert merged.per_sample()["errors"].equals(expected.per_sample()["errors"])
    result = ecm.compare(merged, expected)
    assert (result.paired, result.difference.n, result.difference.mean) == (True, 20, 0)


@pytest.mark.parametrize(
    ("labels", "options", "error", "message"),
    [
        (LABELS, {"way": 6}, ValueError, "way is 6, but labels has 5 classes"),
        (LABELS, {"way": 1}, ValueError, "way must be at least 2"),
        (LABELS, {"shot": 0}, ValueError, "shot must be at least 1"),
        (LABELS, {"queries": 1.5}, TypeError, "queries must be an integer"),
        (LABELS, {"queries": 5}, ValueError, r"is 7.*2 classes, down to 5: \[10, 30\]"),
        (LABELS, {"episodes": -1}, ValueError, "episodes must be at least 0"),
        (LABELS, {"seed": None}, TypeError, "seed must be an integer"),
        (np.eye(5), {}, ValueError, "class id of each sample"),
        ([], {}, ValueError, "class id of each sample"),
        ([0.5, 1], {}, ValueError, "not a whole number"),
    ],
)
@pytest.mark.parametrize("kind", [ecm.EpisodeSampler, ecm.ConfusionSearch])
def test_bad_arguments(kind, labels, options, error, message):
    with pytest.raises(error, match=message):
        kind(labels, **OPTIONS | options)


def test_bad_answers():
    episode, agg = ecm.EpisodeSampler(LABELS, **OPTIONS)[0], ecm.EpisodeAggregator()
    with pytest.raises(ValueError, match=r"9 queries but pred has shape \(8,\)"):
        agg.add(episode, episode.gt[1:])
    with pytest.raises(TypeError, match="must be an Episode"):
        agg.add(tuple(episode), episode.gt)
    assert agg.num_episodes == 0


def test_a_sampler_is_a_sequence():
    sampler = ecm.EpisodeSampler(LABELS, episodes=5, **OPTIONS)
    assert sampler[0] in sampler
    assert (sampler.index(sampler[3]), sampler.count(sampler[3])) == (3, 1)
    assert sampler[0] != sampler[1]


MANY = np.arange(600) // 50
PATIENTS = {
    "one class each": np.arange(600) // 10,
    "two for a class": np.arange(600) // 25,
    "all classes": np.arange(600) % 3,
    "one has nearly all": np.arange(600) % 50 < 3,
}


def test_ranges_are_drawn_evenly():
    sampler = ecm.EpisodeSampler(MANY, way=(2, 6), shot=(1, 4), queries=3, episodes=900)
    ways = Counter(len(episode.classes) for episode in sampler)
    shots = Counter(n for e in sampler for n in np.bincount(e.support_labels))
    assert (sorted(ways), sorted(shots)) == ([2, 3, 4, 5, 6], [1, 2, 3, 4])
    assert min(stats.chisquare(list(c.values())).pvalue for c in (ways, shots)) > 0.001
    assert ecm.EpisodeSampler(MANY, way=(5, 5))[0] == ecm.EpisodeSampler(MANY)[0]


def test_dirichlet_proportions():
    labels = np.arange(6000) // 1000
    sampler = ecm.EpisodeSampler(labels, queries=100, dirichlet=2, episodes=500)
    counts = np.array([np.bincount(episode.gt, minlength=5) for episode in sampler])
    assert (counts.sum(axis=1) == 500).all()
    assert stats.kstest(counts[:, 0] / 500, stats.beta(2, 8).cdf).pvalue > 0.001


@pytest.mark.parametrize("dirichlet", [None, 0.001, 2.0])
@pytest.mark.parametrize("patients", [None, *PATIENTS])
def test_every_protocol_gives_valid_episodes(patients, dirichlet):
    subjects = None if patients is None else PATIENTS[patients].astype(int)
    options = {"way": (2, 6), "shot": (1, 3), "queries": 20, "episodes": 40}
    sampler = ecm.EpisodeSampler(
        MANY, subjects=subjects, dirichlet=dirichlet, **options
    )
    agg, shown = ecm.EpisodeAggregator(), set()
    for episode in sampler:
        _, classes, support, labels, queries, gt = episode
        assert len(set(queries)) == 20 * len(classes)
        assert len(set(support)) == len(support)
        assert set(labels) == set(range(len(classes)))
        assert_array_equal(MANY[[*support, *queries]], classes[[*labels, *gt]])
        if subjects is not None:
            assert not {*subjects[support]} & {*subjects[queries]}
            shown |= {*subjects[support]}
        agg.add(episode, classes[gt], label_space="global")
    assert agg.metrics()["accuracy"] == 1
    if patients == "all classes" and dirichlet is None:
        assert shown == {0, 1, 2}


@pytest.mark.parametrize(
    ("options", "digest"),
    [
        ({"way": (2, 6), "shot": (1, 4)}, "4dc908ee690d5f9f"),
        ({"dirichlet": 2.0}, "0448ad2014c142df"),
        ({"subjects": PATIENTS["one class each"]}, "2d0f8be79cc88b9e"),
        (
            {"subjects": PATIENTS["all classes"], "dirichlet": 0.5, "way": (3, 9)},
            "c510bdf712fec99e",
        ),
    ],
)
def test_other_protocols_are_pinned(options, digest):
    episodes = ecm.EpisodeSampler(MANY, episodes=100, **options)
    everything = repr([plain(episode) for episode in episodes]).encode()
    assert hashlib.sha256(everything).hexdigest()[:16] == digest


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"way": (5, 13)}, "labels has 12 classes"),
        ({"way": (5, 4)}, "way must be at least 5"),
        ({"shot": (1, 40)}, "is 55, but there are fewer"),
        ({"dirichlet": 0}, "positive number"),
        ({"dirichlet": 2, "queries": 50}, "245 samples left for 250"),
        ({"subjects": MANY}, "class 0.*it has 1 subject"),
        ({"subjects": MANY[1:]}, "each of the 600 samples"),
    ],
)
def test_what_cannot_be_drawn_is_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        ecm.EpisodeSampler(MANY, **options)


@pytest.mark.parametrize("size", [1, 3, 7, 100])
@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"dirichlet": 2}, {"subjects": np.arange(120) // 6 % 5}]
)
def test_batches_equal_the_plain_loop(size, as_text, options):
    labels = (
        np.array(list("abcdef"))[np.arange(120) % 6] if as_text else np.arange(120) % 6
    )
    sampler = ecm.EpisodeSampler(
        labels, way=3, shot=2, queries=4, episodes=20, **options
    )
    one_by_one, batched = ecm.EpisodeAggregator(), ecm.EpisodeAggregator()
    for episode in sampler:
        one_by_one.add(episode, episode.query_ids % 3)
    batches = sampler.batches(size)
    for batch in batches:
        batched.add(batch, batch.query_ids % 3)
    assert batched == one_by_one
    assert len(batches) == -(-20 // size)
    unbatched = [
        ecm.Episode(*row) for batch in batches for row in zip(*batch, strict=True)
    ]
    assert unbatched == [sampler[number] for number in range(20)]
    assert list(batches[1::2]) == list(batches)[1::2]
    assert batches[-1].id[-1] == sampler[-1].id


@pytest.mark.parametrize(
    ("options", "size", "message"),
    [
        ({"way": (2, 3)}, 4, "way= varies from 2 to 3"),
        ({"shot": (1, 2)}, 4, "shot= varies"),
        ({"shot": dict.fromkeys(range(6), 1) | {0: 2}}, 4, "shot= varies"),
        ({}, 0, "size must be at least 1"),
    ],
)
def test_batches_need_one_shape_and_a_size(options, size, message):
    with pytest.raises(ValueError, match=message):
        ecm.EpisodeSampler(np.arange(120) % 6, **options).batches(size)


def test_a_shot_for_each_class():
    labels, shots = np.repeat(list("abcd"), 9), {"a": 1, "b": 4, "c": 2, "d": 1}
    for subjects in None, np.arange(36):
        sampler = ecm.EpisodeSampler(
            labels, way=3, shot=shots, queries=3, episodes=20, subjects=subjects
        )
        for number, episode in enumerate(sampler):
            assert Counter(labels[episode.support_ids]) == {
                c: shots[c] for c in episode.classes
            }
            assert episode.support_ids.tolist() == sampler[number].support_ids.tolist()
    assert (
        sampler[0].id
        != ecm.EpisodeSampler(
            labels, way=3, shot=shots | {"a": 2}, queries=3, subjects=subjects
        )[0].id
    )
    for bad, message in [
        ({"a": 1}, "no shot for the class 'b'"),
        (shots | {"b": 8}, "'b'"),
        (shots | {"c": -1}, "at least"),
    ]:
        with pytest.raises(ValueError, match=message):
            ecm.EpisodeSampler(labels, way=3, shot=bad, queries=3)
