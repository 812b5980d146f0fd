"""How many episodes or samples a half-width or a gap needs."""

import math
import re

import numpy as np
import pytest
from helpers import FIVE_CLASSES, collect, five_class_episodes, two_class_run, words
from scipy import stats

import episodic_cm as ecm
from benchmarks.simulations import designs


@pytest.mark.parametrize("paired", [True, False])
def test_the_episodes_for_a_half_width_or_a_gap(paired):
    a, b = (
        collect(five_class_episodes(skill), **FIVE_CLASSES) for skill in (0.7, 0.68)
    )
    first, second = (run.episodes()["accuracy"] for run in (a, b))
    z = stats.norm.isf(0.025)
    assert a.episodes_for(half_width=0.01) == math.ceil((z * first.std() / 0.01) ** 2)
    spread = (first - second).std() if paired else math.hypot(first.std(), second.std())
    result = ecm.compare(a, b, paired=paired)

    def power(gap, count):
        freedom = (count - 1) * (1 if paired else 2)
        critical = stats.t.isf(0.025, freedom)
        return stats.nct.sf(critical, freedom, gap / spread * count**0.5)

    for gap in 0.01, spread / 2, spread, 1.5 * spread:
        needed = result.episodes_for(gap=gap)
        assert power(gap, needed - 1) < 0.8 <= power(gap, needed)


def test_a_test_set_needs_samples():
    agg = ecm.EpisodeAggregator()
    agg.add_queries([0] * 100, [0] * 80 + [1] * 20)
    assert agg.episodes_for(0.02) == pytest.approx(1.96**2 * 0.16 / 0.02**2, rel=0.02)


@pytest.mark.parametrize("value", [0, 1, 5, -0.1, math.nan])
def test_a_length_needs_a_fraction_and_a_pilot(value):
    agg = collect(five_class_episodes(0.7), **FIVE_CLASSES)
    for call in agg.episodes_for, ecm.compare(agg, agg).episodes_for:
        with pytest.raises(ValueError, match=r"between 0 and 1.*percent"):
            call(value)
        with pytest.raises(TypeError):
            call()
    for count in 0, 1, 9:
        with pytest.raises(ValueError, match="too short or too even"):
            collect([([0, 1], [0, 1], [0, 0])] * count).episodes_for(0.01)


def test_cannot_tell_says_what_would_help():
    result = ecm.compare(*designs.simulate(designs.Design(ids="none"), 1))
    gap = 2.8 * result.difference.std / result.difference.n**0.5
    named = re.search(r"true gap of ([\d.]+) points", words(result))[1]
    assert float(named) == pytest.approx(100 * gap, rel=0.02)
    assert "will not help" not in words(result)

    result = ecm.compare(*designs.simulate(designs.Design(subjects=12), 2))
    assert "more episodes will not help; more subjects would" in words(result)
    with pytest.raises(ValueError, match="takes more subjects"):
        result.episodes_for(gap=0.01)
    assert result.episodes_for(gap=0.2) < 100


def promise_of(result):
    """Return the length and the gap that a comparison names, if it does."""
    found = re.search(
        r"About ([\d,]+) .*?would find a gap of (\d+(?:\.\d+)?)( points)?",
        words(result),
    )
    if not found:
        return None
    return int(found[1].replace(",", "")), float(found[2]) / (100 if found[3] else 1)


@pytest.mark.parametrize("scale", [0.001, 1, 500])
def test_the_test_that_is_named_finds_its_gap_in_a_loss(scale):
    rng, ids = np.random.default_rng(1), np.arange(300)
    losses = scale * rng.exponential(size=(2, 300))
    runs = [ecm.EpisodeAggregator(2, values={"loss": "min"}) for _ in losses]
    for run, loss in zip(runs, losses, strict=True):
        run.add_queries(ids % 2, ids % 2, query_ids=ids, values={"loss": loss})
    result = ecm.compare(*runs, metric="loss")
    assert "loss (lower is better)." in words(result)
    assert "differ in recall" in words(result)
    length, gap = promise_of(result)
    studies = rng.normal(gap, np.std(losses[0] - losses[1]), (length, 4000))
    assert 0.77 < np.mean(stats.ttest_1samp(studies, 0).pvalue < 0.05) < 0.86


@pytest.mark.parametrize("differing", [0, 2, 10, 200])
def test_the_test_that_is_named_finds_its_gap_by_mcnemar(differing):
    ids = np.arange(1000)
    a, b = (two_class_run(ids, (ids >= differing) | (ids % 2 == n)) for n in (0, 1))
    length, gap = promise_of(ecm.compare(a, b))
    assert length > 1000
    share = max(differing / 1000, gap)  # of the samples on which the models differ
    rates = [(share + gap) / 2, (share - gap) / 2, 1 - share]
    wins, losses, _ = np.random.default_rng(0).multinomial(length, rates, 4000).T
    assert np.mean(2 * stats.binom.cdf(losses, wins + losses, 0.5) < 0.05) > 0.77


def test_no_text_promises_what_episodes_for_refuses():
    outcomes = set()
    for seed, design in enumerate(designs.grid()[::5]):
        result = ecm.compare(*designs.simulate(design, seed, skills=(1.2, 1.2)))
        text = str(result)
        # Cautions are never cut, so they may pass the screen once no row can go.
        tables = [
            part for part in text.split("\n\n") if re.match("What|Clearest", part)
        ]
        rows = [table.count("\n") - 1 for table in tables]
        assert len(text.splitlines()) <= 32 or set(rows) == {1}
        if promise := promise_of(text):
            length, gap = promise
            assert length / 1.1 <= result.episodes_for(gap) <= length
        outcomes |= set(re.findall("would find|not just more|not help", words(text)))
    assert outcomes == {"would find", "not just more", "not help"}
