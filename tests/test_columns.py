"""A further column stays with its queries or episodes, wherever those go."""

import pickle
from functools import partial

import numpy as np
import pytest

import episodic_cm as ecm
from episodic_cm import aggregator
from episodic_cm.collecting.merging import merge_runs
from episodic_cm.core.queries import queries_of
from episodic_cm.results import merged, run_of
from episodic_cm.stats.comparing.findings import findings_of

IGNORED, NO_ANSWER = -100, -1
OPTIONS = {"num_classes": 6, "ignore_index": IGNORED, "no_answer": NO_ANSWER}


@pytest.fixture
def given(monkeypatch):
    """Return a dict, whose arrays the next call gets as made-up columns."""
    columns, read = {}, aggregator.read

    def read_with_columns(call, rules):
        call.queries["made up"] = columns["queries"]
        if "episodes" in columns:
            call.episodes["also made up"] = columns["episodes"]
        return read(call, rules)

    monkeypatch.setattr(aggregator, "read", read_with_columns)
    return columns


def draw(rng, count, has_ids):
    """Return episodes as dicts. Some queries are ignored, and some whole episodes."""
    episodes = []
    for number in range(count):
        classes, gt = rng.permutation(6)[:3], rng.integers(3, size=8)
        samples = 50 * classes[gt] + rng.permutation(50)[:8]
        gt[rng.random(8) < rng.choice([0, 0.3, 1], p=[0.4, 0.5, 0.1])] = IGNORED
        episodes.append(
            {
                "id": number,
                "classes": classes,
                "gt": gt,
                "pred": rng.integers(-1, 3, size=8),
                "samples": samples if has_ids else None,
                "of queries": rng.normal(size=8),
                "own": rng.normal(),
            }
        )
    return episodes


def add(agg, given, episodes, rng):
    """Add episodes in pieces, each by one of the ways that there are."""
    for piece in np.split(episodes, np.sort(rng.integers(len(episodes), size=6))):
        if not len(piece):
            continue
        fields = {key: np.array([each[key] for each in piece]) for key in piece[0]}
        samples = None if piece[0]["samples"] is None else fields["samples"]
        if rng.random() < 0.5:
            given.update(queries=fields["of queries"], episodes=fields["own"])
            labels = fields["classes"], fields["gt"], fields["pred"]
            agg.add_episodes(*labels, episode_ids=fields["id"], query_ids=samples)
            continue
        for each in piece:
            given.update(queries=each["of queries"], episodes=np.array([each["own"]]))
            labels = each["classes"], each["gt"], each["pred"]
            agg.add_episode(*labels, episode_id=each["id"], query_ids=each["samples"])


def plain_queries(episode):
    """List the class, the answer, any sample and the number of each query."""
    classes = [*episode["classes"], NO_ANSWER]
    samples = [None] * 8 if episode["samples"] is None else episode["samples"]
    rows = zip(
        episode["gt"], episode["pred"], samples, episode["of queries"], strict=True
    )
    return [(classes[t], classes[p], *rest) for t, p, *rest in rows if t != IGNORED]


def plain(episodes):
    return {
        each["id"]: (each["own"], sorted(plain_queries(each)))
        for each in episodes
        if plain_queries(each)
    }


def held_queries(run, episodes):
    columns = queries_of(episodes)
    samples = [None] * len(columns["true"])
    if "query_ids" in columns:
        samples = run.sample_ids[columns["query_ids"]]
    rows = columns["true"], columns["pred"], samples, columns["made up"]
    return sorted(zip(*rows, strict=True))


def held(run):
    own = run.episodes.tables["episodes"]["also made up"]
    return {
        episode_id: (own[n], held_queries(run, run.episodes.between(n, n + 1)))
        for n, episode_id in enumerate(run.episodes.ids)
    }


def copies(agg):
    agg.save("run.npz")
    return agg, ecm.load("run.npz"), pickle.loads(pickle.dumps(agg))


gathered = partial(merged, combine=partial(merge_runs, are_ranks=True))


def as_compared(a, b):
    sides = [run_of(a)], [run_of(b)]
    return findings_of(*sides, ("a", "b"), "accuracy", None, None, 0.95).tested[0][0]


@pytest.mark.parametrize("has_ids", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_columns_of_episodes(given, seed, has_ids):
    rng = np.random.default_rng(seed)
    episodes = draw(rng, 30, has_ids)

    def collected(*lists):
        agg = ecm.EpisodeAggregator(**OPTIONS)
        for each in lists:
            add(agg, given, each, rng)
            agg = copies(agg)[rng.integers(3)]
        return agg

    # An id that comes again keeps the numbers that it first had.
    again = [each | {"own": 9.0, "of queries": np.zeros(8)} for each in episodes[5:15]]
    whole = collected(episodes[:12], again[:7] + episodes[12:], again)
    parts = [collected(episodes[:15]), collected(again[5:], episodes[15:])]
    ranks = [collected((episodes + again[:2])[rank::4]) for rank in range(4)]
    expected = plain(episodes)
    for agg in *copies(whole), ecm.merge(parts), gathered(ranks):
        assert held(run_of(agg)) == expected

    chosen = rng.random(len(expected)) < 0.7
    part = whole.select(chosen)
    subset = {n: expected[n] for n in np.array(list(expected))[chosen]}
    assert held(run_of(part)) == held(as_compared(whole, part)) == subset


@pytest.mark.parametrize("has_ids", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_columns_of_a_test_set(given, seed, has_ids):
    rng = np.random.default_rng(seed)
    gt, pred, numbers = (
        rng.integers(6, size=90),
        rng.integers(-1, 6, 90),
        rng.random(90),
    )
    gt[rng.random(90) < 0.1] = IGNORED

    def collected(rows):
        agg = ecm.EpisodeAggregator(**OPTIONS)
        for own in np.split(rows, np.sort(rng.integers(len(rows), size=3))):
            given["queries"] = numbers[own]
            agg.add_queries(gt[own], pred[own], query_ids=own if has_ids else None)
            agg = copies(agg)[rng.integers(3)]
        return agg

    def assert_holds(run, rows):
        rows = rows[gt[rows] != IGNORED]
        expected = [(gt[n], pred[n], n if has_ids else None, numbers[n]) for n in rows]
        assert held_queries(run, run.episodes) == sorted(expected)

    rows = rng.permutation(90)
    whole, part = collected(rows), collected(rows[:70])
    same = [collected(np.arange(90)), part + collected(rows[70:]), whole.select([True])]
    if has_ids:
        same.append(gathered([collected(np.resize(rows, 92)[n::4]) for n in range(4)]))
        assert_holds(as_compared(whole, part), rows[:70])
    for agg in *copies(whole), *same:
        assert_holds(run_of(agg), rows)
        assert agg == whole


def test_a_run_refuses_other_columns_than_its_own(given, monkeypatch):
    agg, episode = ecm.EpisodeAggregator(), ([0, 1], [0, 1], [0, 0])
    given["queries"] = np.array([0.5, 1.5])
    agg.add_episode(*episode)
    before = run_of(agg)
    given["queries"] = np.array([0, 1])
    with pytest.raises(ValueError, match=r"made up is a boolean .* but was a number"):
        agg.add_episode(*episode)
    monkeypatch.undo()
    with pytest.raises(ValueError, match="lack made up"):
        agg.add_episode(*episode)
    other = ecm.EpisodeAggregator()
    other.add_episode(*episode)
    with pytest.raises(ValueError, match="have made up"):
        ecm.merge([other, agg])
    assert run_of(agg) == before
