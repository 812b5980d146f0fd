"""Episodes that come twice count once or are refused, and chance is neither."""

import itertools

import numpy as np
import pytest
from helpers import collect, random_episodes, state

import episodic_cm as ecm


def omniglot(count, **options):
    return list(ecm.datasets.omniglot_episodes(count, **options))


def fixed_classes(seed, count):
    return [
        (range(5), gt, pred)
        for _, gt, pred in random_episodes(seed, count, way=5, queries=75)
    ]


def add_singly(agg, episodes):
    for episode in episodes:
        agg.add_episode(*episode)


def add_in_fours(agg, episodes):
    for start in range(0, len(episodes), 4):
        agg.add_episodes(*map(np.array, zip(*episodes[start : start + 4], strict=True)))


def add_at_once(agg, episodes):
    agg.add_episodes(*map(np.array, zip(*episodes, strict=True)))


def add_with_a_progress_bar(agg, episodes):
    for episode in episodes:
        agg.add_episode(*episode)
        agg.episode_accuracy()


WAYS_TO_ADD = [add_singly, add_in_fours, add_at_once, add_with_a_progress_bar]


@pytest.mark.parametrize("first", WAYS_TO_ADD[:3])
@pytest.mark.parametrize("again", WAYS_TO_ADD)
@pytest.mark.parametrize("episodes", [omniglot(200), fixed_classes(0, 200)])
def test_a_replay_is_refused_and_taken_back(first, again, episodes):
    agg = ecm.EpisodeAggregator()
    first(agg, episodes)
    for _ in range(2):
        with pytest.raises(ValueError, match=r"runs twice.*has 200 episodes"):
            again(agg, episodes[: 100 if again is add_at_once else 12])
        assert state(agg) == state(collect(episodes))
    again(agg, omniglot(80, seed=1))
    assert state(agg) == state(collect(episodes + omniglot(80, seed=1)))


def test_a_replay_of_600_is_refused_by_its_fourth_episode():
    agg, episodes = collect(omniglot(600)), iter(omniglot(600))
    with pytest.raises(ValueError, match="runs twice"):
        add_singly(agg, episodes)
    assert len(list(episodes)) == 596


@pytest.mark.parametrize(
    "replay", [omniglot(50, seed=1), omniglot(50, seed=1, checkpoint="early")]
)
def test_a_later_loop_replayed_by_any_model_after_loading(replay):
    collect(omniglot(100) + omniglot(50, seed=1)).save("run.npz")
    agg = ecm.load("run.npz")
    with pytest.raises(ValueError, match="from position 100 on"):
        add_singly(agg, replay)
    assert agg == ecm.load("run.npz")


def test_results_from_before_a_replay_stay_as_they_were():
    agg = collect(omniglot(100))
    add_with_a_progress_bar(agg, omniglot(3))
    report = agg.report()
    with pytest.raises(ValueError, match="runs twice"):
        add_singly(agg, omniglot(20)[3:])
    add_with_a_progress_bar(agg, omniglot(5, seed=1))
    assert report._run.episodes.offers["classes"][-5:].tolist() == [
        report._run.classes.position_of[i] for i in omniglot(3)[2][0]
    ]


def test_a_replay_is_found_after_old_landmarks_were_thinned(monkeypatch):
    monkeypatch.setattr("episodic_cm.collecting.repeats._FRESH_LANDMARKS", 50)
    loops = [omniglot(110, seed=seed) for seed in range(3)]
    agg = ecm.EpisodeAggregator()
    for loop in loops:
        add_at_once(agg, loop)
    with pytest.raises(ValueError, match="from position 110 on"):
        add_singly(agg, loops[1])
    assert agg.num_episodes == 330


def test_distinct_ids_say_that_episodes_are_distinct():
    episodes = omniglot(50)
    assert collect(episodes * 2, range(100)).num_episodes == 100
    parts = collect(episodes, range(50)), collect(episodes, range(50, 100))
    assert ecm.merge(parts).num_episodes == 100


@pytest.mark.parametrize(("size", "way"), [(2, 2), (3, 2), (5, 5), (7, 2), (20, 2)])
@pytest.mark.parametrize("skill", [0.5, 0.99, 1])
def test_episodes_that_agree_by_chance_all_count(size, way, skill):
    rng = np.random.default_rng(0)
    classes = rng.random((4000, size)).argsort()[:, :way]
    gt = np.repeat(range(way), 3)
    pred = np.where(rng.random((4000, len(gt))) < skill, gt, 0)
    for lists in classes, np.sort(classes):
        parts = [ecm.EpisodeAggregator() for _ in range(2)]
        parts[0].add_episodes(lists[:2000], gt, pred[:2000])
        parts[1].add_episodes(lists[2000:], gt, pred[2000:])
        assert ecm.merge(parts).num_episodes == 4000


def test_class_lists_that_stay_for_a_while_or_take_turns_all_count():
    pairs = list(itertools.combinations(range(12), 2))
    assert (
        collect((p, [0, 1], [0, 1]) for p in pairs for _ in range(20)).num_episodes
        == 1320
    )
    assert collect((p, [0, 1], [0, 1]) for p in pairs[:5] * 200).num_episodes == 1000


def test_a_stored_run_with_a_replay_opens_and_merges():
    collect(omniglot(30) * 2, range(60)).save("run.npz")
    with np.load("run.npz") as archive:
        arrays = dict(archive)
    header = arrays["header"].tobytes().replace(str(list(range(60))).encode(), b"null")
    np.savez("run.npz", **arrays | {"header": np.frombuffer(header, "u1")})
    agg = ecm.load("run.npz")
    agg.add_episode([0, 1], [0], [0])
    assert agg.episodes()["episode_id"].isna().all()
    assert (agg + collect(omniglot(9, seed=1))).num_episodes == 70


def one_answer_changed(episodes):
    classes, gt, pred = episodes[2]
    return [
        *episodes[:2],
        (classes, gt, np.append((pred[0] + 1) % 5, pred[1:])),
        *episodes[3:],
    ]


@pytest.mark.parametrize(
    "parts",
    [
        [omniglot(19)] * 32,
        [omniglot(9)] * 2,
        [omniglot(40), one_answer_changed(omniglot(40))],
        [fixed_classes(0, 40), one_answer_changed(fixed_classes(0, 40))],
        [omniglot(40), omniglot(40, checkpoint="early")],
        [omniglot(90), omniglot(30, seed=1), omniglot(90)[50:70]],
        [omniglot(40), [(c[::-1], 4 - gt, 4 - pred) for c, gt, pred in omniglot(40)]],
    ],
)
def test_parts_with_the_same_episodes_are_refused(parts):
    with pytest.raises(ValueError, match=r"parts 0 and \d hold the same.*episode_id="):
        ecm.merge(map(collect, parts))


def test_perfect_runs_on_two_classes_merge():
    options = {"way": 2, "shot": 5, "classes": [0, 60]}
    merged = sum(collect(omniglot(50, seed=seed, **options)) for seed in (1, 2))
    assert (merged.num_episodes, merged.metrics()["accuracy"]) == (100, 1)


@pytest.mark.parametrize(
    ("count", "ranks"), [(100, 3), (100, 8), (11, 2), (601, 64), (99, 3)]
)
@pytest.mark.parametrize("source", [omniglot, lambda count: fixed_classes(0, count)])
def test_what_a_sampler_pads_counts_once(count, ranks, source):
    episodes = source(count)
    padded = episodes + episodes[: -count % ranks]
    merged = ecm.merge(collect(padded[rank::ranks]) for rank in range(ranks))
    assert merged.to_matrix() == collect(episodes).to_matrix()
    assert merged.episode_accuracy() == collect(episodes).episode_accuracy()
