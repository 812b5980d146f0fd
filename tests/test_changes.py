"""The confusions that changed between two sides."""

import itertools
import math
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import collect, random_episodes, two_class_run, words
from numpy.testing import assert_allclose
from scipy import stats

import episodic_cm as ecm
from episodic_cm.stats.comparing import changes as changes_module


@pytest.mark.parametrize("paired", [True, False])
def test_changes_are_counted_and_tested(paired):
    first = random_episodes(0, 120, range(5), 3, 12, 0.85)
    second = first if paired else random_episodes(1, 100, range(5), 3, 12, 0.85)
    rng = np.random.default_rng(0)
    second = [
        (c, gt, np.where(rng.random(12) < 0.3 * (0 in c) + 0.01, c.argmin(), p))
        for c, gt, p in second
    ]
    a, b = collect(first), collect(second)
    found = ecm.compare(a, b, paired=paired).top_changes(99).set_index(["true", "pred"])

    p_values = {}
    for i, j in np.argwhere(~np.eye(5, dtype=bool)).tolist():
        (n, x), (m, y) = (
            np.transpose(
                [
                    ((c[g] == i).sum() * (j in c), ((c[g] == i) & (c[p] == j)).sum())
                    for c, g, p in run
                ]
            )
            for run in (first, second)
        )
        if (np.count_nonzero(x - y) if paired else np.count_nonzero([*x, *y])) < 5:
            assert (i, j) not in found.dropna().index
            continue
        expected = [x.sum(), y.sum(), np.count_nonzero(n), np.count_nonzero(m)]
        assert (
            found.loc[i, j][["count_a", "count_b", "meetings_a", "meetings_b"]].tolist()
            == expected
        )
        gain, draws = x - y if paired else None, np.count_nonzero(n)
        if paired:
            squares = (
                ((gain - n * gain.sum() / n.sum()) ** 2).sum() * draws / (draws - 1)
            )
            t = abs(gain.sum()) / max(squares, abs(gain).sum()) ** 0.5
            p_values[i, j] = 2 * stats.t.sf(t, draws - 1)
        else:
            p_values[i, j] = math.nan
    assert set(found.dropna().index) == set(p_values)
    assert {pred for _, pred in found.query("significant").index} == {0}
    if paired:
        expected = stats.false_discovery_control(list(p_values.values()))
        assert_allclose(found["p_adjusted"][list(p_values)], expected)
        assert found["significant"].equals(found["p_adjusted"] < 0.05)


def test_no_change_is_listed_against_its_counts():
    a, b = (collect(random_episodes(0, 900, skill=skill)) for skill in (0.7, 0.6))
    changes = ecm.compare(a, b).top_changes(1000)
    assert len(changes) > 50
    more_errors = changes["count_a"] - changes["count_b"]
    assert (np.sign(more_errors) == np.sign(changes["difference"])).all()


def test_changes_on_a_test_set_are_marked_by_exact_tests():
    rng, true = np.random.default_rng(1), np.arange(3000) % 6
    runs, answers = [ecm.EpisodeAggregator(6) for _ in "ab"], []
    for run, slips in zip(runs, ([1, 2, 3, 4], [1, 1, 2, 3]), strict=True):
        wrong = (true + rng.choice(slips, 3000)) % 6
        answers.append(np.where(rng.random(3000) < 0.8, true, wrong))
        run.add_queries(true, answers[-1], query_ids=np.arange(3000))
    p_values = {}
    for pair in itertools.permutations(range(6), 2):
        a, b = ((true == pair[0]) & (each == pair[1]) for each in answers)
        if (differing := int(np.sum(a != b))) >= 5:
            p_values[pair] = stats.binomtest(int(np.sum(a & ~b)), differing).pvalue
    is_marked = stats.false_discovery_control(list(p_values.values())) < 0.05
    expected = {pair for pair, mark in zip(p_values, is_marked, strict=True) if mark}
    marked = ecm.compare(*runs).top_changes(30).query("significant")
    assert set(zip(marked["true"], marked["pred"], strict=True)) == expected
    assert 5 < len(expected) < len(p_values)


def test_one_bad_meeting_is_no_top_change():
    gt, rng = np.repeat([0, 1], 10), np.random.default_rng(0)
    lists = [[0, 1]] * 40 + [[n, n + 1] for n in range(2, 60)]
    noise = [np.where(rng.random(20) < 0.03, 1 - gt, gt) for _ in lists]
    worse = [np.where(np.arange(20) < n % 9, 1, p) for n, p in enumerate(noise[:40])]
    worse += [np.where(np.arange(20) < 6, 1, gt), *noise[41:]]
    a, b = (
        collect((c, gt, p) for c, p in zip(lists, each, strict=True))
        for each in (worse, noise)
    )
    assert a.normalized("pair")[2, 3] > a.normalized("pair")[0, 1]
    assert ecm.compare(a, b).top_changes(1)[["true", "pred"]].to_numpy().tolist() == [
        [0, 1]
    ]


@pytest.mark.parametrize("size", [8, 300])
@pytest.mark.parametrize("trainings", [1, 2])
@pytest.mark.parametrize("paired", [True, False])
def test_every_change_is_listed_by_the_errors_that_it_saves(size, trainings, paired):
    def run(seed, skill):
        episodes = random_episodes(seed, 400, range(size), skill=skill)
        episodes = [(c, gt, np.where(gt == 4, -1, p)) for c, gt, p in episodes]
        return collect(episodes, num_classes=size, no_answer=-1)

    a = [run(n, 0.7) for n in range(trainings)]
    b = [run(n + 9 * (not paired), 0.6) for n in range(trainings)]
    (x, n), (y, m) = (
        (sum(r.matrix for r in side), sum(r.exposure for r in side)) for side in (a, b)
    )
    is_listed = (x * m != y * n) & ~np.eye(size, dtype=bool)
    found = ecm.compare(a, b).top_changes(10**6)
    cell = found["true"], found["pred"]
    assert sorted(zip(*cell, strict=True)) == sorted(map(tuple, np.argwhere(is_listed)))
    assert_allclose(
        found[["rate_a", "rate_b"]].T, [x[cell] / n[cell], y[cell] / m[cell]]
    )
    saved = abs(found["difference"]) * stats.hmean([n[cell], m[cell]])
    assert (np.diff(saved) < 1e-9).all()
    assert ecm.compare(a, b).top_changes(3).equals(found.head(3))


def test_large_counts_show_their_rates():
    a, b = (ecm.EpisodeAggregator(2) for _ in "ab")
    for agg, errors in (a, 10_600), (b, 11_400):
        agg.add_queries(np.zeros(100_000, int), 1 * (np.arange(100_000) < errors))
    assert "10,600 : 11,400 10.6% 11.4% 0.8 yes" in words(ecm.compare(a, b))


def test_a_change_in_one_episode_is_listed_but_not_tested():
    gt = np.repeat([0, 1], 10)
    a = collect([([0, 1], gt, gt)] * 30, range(30))
    b = collect([([0, 1], gt, gt | (n == 0)) for n in range(30)], range(30))
    result = ecm.compare(a, b)
    [change] = result.top_changes().itertuples()
    assert (change.count_b, change.significant) == (10, False)
    assert math.isnan(change.p_adjusted)
    result.to_html("page.html")
    for text in words(result), Path("page.html").read_text("utf-8"):
        before, after = text.split("None of the confusions below changed significantly")
        assert ("confuses less" in before, "confuses less" in after) == (False, True)
        assert "differ in at least 5 episodes" in text
    assert " no " not in words(result)
    assert ecm.compare(a, a).top_changes().empty


def test_not_tested_is_explained_where_it_stands_beside_verdicts():
    ids = np.arange(400)
    a = two_class_run(ids, (ids % 2 == 0) | (ids > 3))
    b = two_class_run(ids, (ids % 2 == 1) | (ids > 100))
    result = ecm.compare(a, b)
    assert result.top_changes()["p_adjusted"].isna().tolist() == [False, True]
    result.to_html("page.html")
    why = "not tested: a test needs errors that differ in at least 5 samples"
    for text in (
        words(result),
        result._repr_html_(),
        Path("page.html").read_text("utf-8"),
    ):
        assert text.index(why) < text.index("confuses less")
    assert "not tested" not in words(ecm.compare(two_class_run(ids, ids >= 0), b))


def test_the_first_hundred_of_each_direction_are_tested_once(monkeypatch):
    rng, true = np.random.default_rng(0), np.arange(30_000) % 20
    runs, answers = [ecm.EpisodeAggregator(20) for _ in "ab"], []
    for run in runs:
        answers.append(
            np.where(rng.random(30_000) < 0.8, true, rng.integers(20, size=30_000))
        )
        run.add_queries(true, answers[-1], query_ids=np.arange(30_000))
    spy = mock.Mock(wraps=changes_module._p_values)
    monkeypatch.setattr(changes_module, "_p_values", spy)
    result = ecm.compare(*runs)
    assert str(result) == str(result)
    result.to_html("page.html")
    found = result.top_changes(1000)
    assert spy.call_count == 1

    tested = found.groupby(found["difference"] > 0).head(100)
    assert found.dropna().equals(tested)
    p_values = np.ones(380)  # every pair differs in five samples
    for place, row in enumerate(tested.itertuples()):
        a, b = ((true == row.true) & (each == row.pred) for each in answers)
        p_values[place] = stats.binomtest(
            int(np.sum(a & ~b)), int(np.sum(a != b))
        ).pvalue
    assert_allclose(tested["p_adjusted"], stats.false_discovery_control(p_values)[:200])
