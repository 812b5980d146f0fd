"""How many episodes or samples a half-width or a gap needs."""

import math
import re

import pytest
from helpers import FIVE_CLASSES, collect, five_class_episodes, words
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
