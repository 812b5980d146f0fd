"""The estimate of a pair rate, and the search for the worst ones."""

import io
import itertools
import pickle

import numpy as np
import pytest
from helpers import collect, random_episodes
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from tqdm import tqdm

import episodic_cm as ecm

LABELS = np.repeat(np.arange(40), 12)
PLANTED = {(3, 17): 0.5, (20, 8): 0.4, (31, 30): 0.35}


def answers(episode, planted=PLANTED):
    """Answer at the planted rates, and else be right but for 1% to each class."""
    rng = np.random.default_rng(list(episode.id.encode()))
    classes = list(episode.classes)
    rates = np.array(
        [[planted.get((i, j), 0.01) * (i != j) for j in classes] for i in classes]
    )
    rates += np.diag(1 - rates.sum(axis=1))
    return (
        rng.random((len(episode.gt), 1)) > rates.cumsum(axis=1)[episode.gt, :-1]
    ).sum(axis=1)


def new_search(**options):
    return ecm.ConfusionSearch(
        LABELS, **{"queries": 10, "episodes": 600, "k": 3} | options
    )


def found(results):
    top = results.top_confusions(3)
    return {(row.true, row.pred): row for row in top.itertuples()}


def test_estimates_against_the_formulas():
    episodes = random_episodes(1, 60, range(8), skill=0.7)
    met = {}
    for c, gt, pred in episodes:
        for i, j in itertools.permutations(range(len(c)), 2):
            if (gt == i).any():
                met.setdefault((c[i], c[j]), []).append(
                    [np.sum(gt == i), np.sum(pred[gt == i] == j)]
                )
    within = between = 0
    for n, x in map(np.transpose, met.values()):
        if len(n) > 1 and n @ n > n.sum():
            within += (len(n) - 1) * (x @ (n - x)) / (n @ n - n.sum())
            between += (
                (len(n) - 1)
                * (x.sum() * (n - x).sum() - x @ (n - x))
                / (n.sum() ** 2 - n @ n)
            )
    rho = np.clip(1 - (within + 0.08) / (between + 0.1), 0.005, 0.9)
    p, likelihood = np.sin(np.pi * (np.arange(100) + 0.5) / 200) ** 2, []
    for n, x in map(np.transpose, met.values()):
        c = (
            1 / np.clip(rho * (n @ n / n.sum() - 1) / max(n.sum() - 1, 1), 1e-6, 0.99)
            - 1
        )
        likelihood.append(stats.betabinom.pmf(x.sum(), n.sum(), c * p, c * (1 - p)))

    def joint(v):
        return likelihood * special.softmax(v[0] * np.log(p) + v[1] * np.log(1 - p))

    def loss(v):
        return ((v[0] + 0.6) ** 2 + 0.01 * (v[1] - 6) ** 2) / 2 - np.log(
            joint(v).sum(axis=1)
        ).sum()

    fitted = joint(optimize.minimize(loss, [0, 5], method="Nelder-Mead").x)
    flat = np.diff(np.sin(np.pi * np.arange(101) / 200) ** 2)  # the width of each step
    best = len(met) * fitted + likelihood * (flat / 100)
    means = dict(zip(met, best @ p / best.sum(axis=1), strict=True))
    top = collect(episodes).top_confusions(99)
    expected = [means[pair] for pair in zip(top["true"], top["pred"], strict=True)]
    assert_allclose(
        top["estimate"], np.clip(expected, top["low"], top["high"]), rtol=1e-3
    )


def test_estimates_on_odd_runs():
    gt = np.repeat([0, 1], 15)
    assert collect([([0, 1], gt, gt)] * 9).top_confusions()["estimate"].empty
    [once] = collect([([0, 1], gt, 0 * gt)]).top_confusions().itertuples()
    assert once.low <= once.estimate < 0.9 < once.pair_rate
    often = collect([([0, 1], gt, np.roll(gt, 6))] * 500).top_confusions()
    assert_allclose(often["estimate"], 0.4, atol=0.01)

    hub, agg = {(i, 0): 0.3 for i in range(1, 40)}, ecm.EpisodeAggregator()
    for episode in ecm.EpisodeSampler(LABELS, queries=10, episodes=600):
        agg.add(episode, answers(episode, hub))
    top = agg.top_confusions()
    assert (top["pred"] == 0).all()
    assert top.eval("low <= 0.3 <= high and low <= estimate <= high").all()
    assert abs(top["estimate"].mean() - 0.3) < min(0.07, top["pair_rate"].mean() - 0.3)


@pytest.mark.parametrize("errors", [3, 10_600, 11_400, 49_300, 99_990])
def test_with_much_exposure_the_estimate_is_the_pair_rate(errors):
    agg = ecm.EpisodeAggregator(2)
    agg.add_queries(np.zeros(100_000, int), 1 * (np.arange(100_000) < errors))
    assert_allclose(agg.top_confusions()["estimate"], errors / 100_000, atol=1e-4)


def test_one_clear_confusion_is_not_pulled_toward_scattered_errors():
    rng, true = np.random.default_rng(0), np.arange(50_000) // 50
    pred = np.where(rng.random(50_000) < 0.75, true, rng.integers(1000, size=50_000))
    agg = ecm.EpisodeAggregator(1000)
    agg.add_queries(true, np.where(true == 7, 8, pred))
    top = agg.top_confusions()
    assert top["estimate"][0] > 0.9
    assert (top["estimate"][1:] < top["pair_rate"][1:]).all()


def test_the_confusions_of_two_subjects_have_intervals():
    rng, true = np.random.default_rng(0), np.arange(4000) % 20
    agg = ecm.EpisodeAggregator(20, subjects=np.arange(4000) // 2000)
    pred = np.where(rng.random(4000) < 0.7, true, rng.integers(20, size=4000))
    agg.add_queries(true, pred, query_ids=np.arange(4000))
    assert agg.top_confusions().eval("0 <= low <= estimate <= high <= 1").all()


@pytest.mark.parametrize("late", [0, 8])
def test_a_search_finds_planted_confusions_and_measures_them(late):
    search, screen, pending = new_search(), io.StringIO(), []
    for episode in tqdm(search, file=screen):
        pending.append(episode)
        if len(pending) > late:
            search.add(waited := pending.pop(0), answers(waited))
    assert "600/600" in screen.getvalue()
    assert found(search).keys() == PLANTED.keys()
    for pair, row in found(search).items():
        assert row.low < PLANTED[pair] < row.high
        assert row.meetings > 2 * 600 * 20 / (40 * 39)  # twice what even episodes give
    assert len(search.mistakes(3, 17)) == found(search)[3, 17].count
    assert search.plot_samples(str, 2, true=3, pred=17).shape == (2, 3)
    assert (
        search.plot_confusions().get_title()
        == f"Search: 5-way 1-shot, {600 - late} episodes"
    )
    assert not hasattr(search, "episode_accuracy")
    assert "row_rate" not in search.top_confusions()


def test_the_first_episodes_balance_the_meetings():
    met = np.zeros((40, 40))
    for episode in new_search(episodes=300):  # also when no answer ever comes
        met[np.ix_(episode.classes, episode.classes)] += 1
    assert np.ptp(met.diagonal()) <= 3
    assert met[np.triu_indices(40, 1)].std() < 0.5 * np.sqrt(300 * 20 / (40 * 39))


def test_a_search_that_is_stopped_goes_on_where_it_was():
    whole, stopped = new_search(episodes=420), new_search(episodes=420)
    for episode in whole:
        whole.add(episode, answers(episode))
    assert stopped.top_confusions().empty
    for number, episode in enumerate(stopped):
        if number == 350:
            break
        stopped.add(episode, answers(episode))
    assert repr(stopped) == "<ConfusionSearch: 40 classes, 350 of 420 episodes>"
    resumed = pickle.loads(pickle.dumps(stopped))
    for episode in resumed:
        resumed.add(episode, answers(episode))
    assert resumed.top_confusions().equals(whole.top_confusions())
    assert not list(resumed)


@pytest.mark.parametrize(("size", "way"), [(2, 2), (3, 3), (5, 4)])
@pytest.mark.parametrize("guess", [False, True])
def test_small_searches_and_extreme_models(size, way, guess):
    search = ecm.ConfusionSearch(
        np.repeat(list("abcde")[:size], 4), way=way, queries=3, episodes=320
    )
    for episode in search:
        search.add(episode, 0 * episode.gt if guess else episode.gt)
    assert len(search.top_confusions()) == guess * min(10, size * (size - 1))


def test_episodes_stay_with_their_own_kind():
    search, other = new_search(), new_search(seed=1)
    episode, _ = next(iter(search)), next(iter(other))
    with pytest.raises(ValueError, match="ConfusionSearch drew this"):
        ecm.EpisodeAggregator().add(episode, episode.gt)
    for foreign in episode, ecm.EpisodeSampler(LABELS, queries=10)[0]:
        with pytest.raises(ValueError, match="did not draw"):
            other.add(foreign, foreign.gt)
    with pytest.raises(ValueError, match="at most 2,000 classes"):
        ecm.ConfusionSearch(np.repeat(range(2001), 2), queries=1)


def test_a_provisional_ranking_points_to_the_search(omniglot):
    text = " ".join(str(omniglot.report()).split())
    assert "ecm.ConfusionSearch" in text
    [top] = omniglot.top_confusions(1).itertuples()
    assert f"{top.count}/{top.exposure} {top.estimate:.0%} {top.low:.1%} to" in text
