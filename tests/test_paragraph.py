"""The paragraph for a paper: its numbers, its claims, and the names of its methods."""

import html
import math
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import collect, random_episodes, sampled_episodes
from numpy.testing import assert_allclose
from scipy import stats

import episodic_cm as ecm
from benchmarks.simulations import designs

PLAIN_STUDENT = r"(?<!adapted )Student's t interval(?! cut)"
PLAIN_WILSON = r"Wilson \(1927\)(?! at an effective)"
PLAIN_TEST = r"two-sided: (?!adapted)(.*?), p "


def numbers_in(text):
    """Return the numbers of the results, without those of cautions and sources."""
    text = re.split(
        r"For each side|For [ab],|In \d+ of|[\d,]+ \w+ (?:are tries|had one)|We used",
        text,
    )[0]
    text = re.sub(
        r"\d+ \w+ (in common|that shares? only|with the same classes)", "", text
    )
    return {each.replace(",", "") for each in re.findall(r"\d+(?:[,.]\d+)*", text)}


def printed(*estimates):
    numbers = set()
    for each in estimates:
        ends = (each.low, each.high) if each.bounds else (each.half_width,)
        numbers |= {
            f"{abs(100 * x):.2f}" for x in (each.mean, *ends) if not math.isnan(x)
        }
        numbers |= {str(each.units or each.n)}
    return numbers


@pytest.mark.slow
@pytest.mark.parametrize("design", designs.grid(), ids=str)
def test_a_description_has_its_objects_numbers_and_methods(design):
    (a, b), options = designs.simulate(design, 0), designs.options(design)
    protocols = numbers_in(
        " ".join(r[0].report().to_dict()["protocol"] for r in (a, b))
    )
    is_episodic, has_ids = design.form == "episodes", design.ids != "none"
    has_units = bool(design.subjects) or (is_episodic and has_ids)
    is_exact = not is_episodic and has_ids and design[2:6] == (0, "same", 1, 1)

    result = ecm.compare(a, b, **options)
    text = result.describe()
    means = {
        f"{100 * np.mean([r.episode_accuracy().mean for r in s]):.2f}" for s in (a, b)
    }
    own = (
        printed(result.difference)
        | means
        | {f"{max(result.p_value, 0.0001):.3g}", "95", "5"}
    )
    power = set(
        re.findall(r"about (80)% power for a gap of ([\d.]+)", text) or [()]
    ).pop()
    if design.trainings > 1 and design.form in ("batches", "shards") and not has_ids:
        own.add(str(sum(run.class_counts.sum() for run in a)))  # the queries in all
    assert numbers_in(text) == own | protocols | set(power)
    assert bool(power) == (result.p_value >= 0.05)
    assert ("unpaired" in text) != result.paired
    assert ("McNemar" in text) == ("Lumbard" in text) == is_exact != ("Student" in text)
    assert bool(re.search("own adaptations.*jackknife", text)) == has_units
    assert ("Sellam" in text) == (design.trainings > 1 and (is_episodic or has_ids))
    assert "Wilson" not in text
    assert "delta method" not in text
    assert_plain_test_is_scipys(text, result, a, b)

    table = ecm.table(a + b, rows="method", across="seed", **options)
    protocol = re.search(r"Protocol: .*?\. ", table.describe())[0]
    assert f"{a[0].episodes()['queries'][0]:,} queries a" in protocol
    text, cells = table.describe().replace(protocol, ""), table.cells
    own = {f"{100 * cells['mean'].max():.2f}", *map(str, cells["n"]), "95", "5"}
    assert numbers_in(text) == own
    assert ("McNemar" in text) == is_exact
    assert ("jackknife" in text) == has_units
    assert "Lumbard" not in text
    if re.search(PLAIN_STUDENT, text) and "adapted Student" not in text:
        expected = stats.ttest_1samp(observations(a), 0).confidence_interval()
        assert_allclose(cells.loc[0, ["low", "high"]].tolist(), expected)

    text, over = a[0].report().describe(), a[0].per_class().attrs["over"]
    usual, widest = a[0].episode_accuracy(), a[0].episode_accuracy(over=over)
    assert (
        printed(usual, widest)
        <= numbers_in(text)
        <= printed(usual, widest) | protocols | {"95"}
    )
    assert ("jackknife" in text) == has_units
    assert ("Wilson" in text) == (not is_episodic and over != "episodes")
    assert f"episodic_cm {ecm.__version__}" in text
    values = observations(a[:1])
    if re.search(PLAIN_STUDENT, text):
        expected = stats.ttest_1samp(values, 0).confidence_interval()
        assert_allclose([usual.low, usual.high], expected)
    if re.search(PLAIN_WILSON, text):
        test = stats.binomtest(int(values.sum()), len(values))
        assert_allclose([widest.low, widest.high], test.proportion_ci(method="wilson"))


def observations(runs):
    """Return what a reader would give scipy: trainings, episodes or answers."""
    if len(runs) > 1:
        return np.array([run.episode_accuracy().mean for run in runs])
    [run] = runs
    if run.num_episodes > 1:
        return run.episodes()["accuracy"].to_numpy()
    return 1.0 * (np.arange(run.class_counts.sum()) < run.matrix.trace())


def assert_plain_test_is_scipys(text, result, a, b):
    if not (found := re.search(PLAIN_TEST, text)):
        assert "; its variance also allows for" in text
        assert not re.search(PLAIN_STUDENT, text)
        return
    x, y = observations(a), observations(b)
    if "McNemar" in found[1]:
        first, second = (set(side[0].mistakes()["sample"]) for side in (a, b))
        expected = stats.binomtest(len(first - second), len(first ^ second))
        assert_allclose(result.p_value, expected.pvalue)
        return
    expected = {
        "paired t test": lambda: stats.ttest_rel(x, y),
        "Welch's unpaired t test": lambda: stats.ttest_ind(x, y, equal_var=False),
        "one-sample t test": lambda: stats.ttest_1samp(
            x - b[0].metrics()["accuracy"], 0
        ),
    }[found[1]]()
    assert_allclose(result.p_value, expected.pvalue)
    if re.search(PLAIN_STUDENT, text):
        gap = result.difference
        assert_allclose([gap.low, gap.high], expected.confidence_interval())


def answered(is_right, ids=True):
    agg, item = ecm.EpisodeAggregator(2), np.arange(len(is_right))
    agg.add_queries(item % 2, (item % 2) ^ ~is_right, query_ids=item if ids else None)
    return agg


@pytest.mark.parametrize(
    ("of_b", "ids", "paired", "name"),
    [
        ([400, 420, 425], False, None, "Welch's unpaired t test"),
        ([400, 420, 425], False, True, "paired t test"),
        ([400], False, None, "one-sample t test"),
        ([400, 410, 390], False, True, "adapted paired t test"),  # all gaps agree
        ([400, 420, 425], True, True, "adapted paired t test"),
    ],
)
def test_a_plain_test_of_trainings_gets_its_plain_name(of_b, ids, paired, name):
    a, b = (
        [answered(np.arange(500) < right, ids) for right in side]
        for side in ([450, 460, 440], of_b)
    )
    result = ecm.compare(a, b, paired=paired)
    assert f"two-sided: {name}, p" in result.describe()
    assert_plain_test_is_scipys(result.describe(), result, a, b)


@pytest.mark.parametrize(
    ("samples", "each_way"), [(200, 1), (200, 15), (60, 0), (900, 40)]
)
def test_the_exact_test_has_the_power_that_it_claims(samples, each_way):
    item = np.arange(samples)
    result = ecm.compare(
        answered(item >= each_way), answered(item < samples - each_way)
    )
    gap = float(re.search(r"power for a gap of ([\d.]+)", result.describe())[1]) / 100
    wins, losses = np.indices((200, 200))
    chance = stats.binom.pmf(wins, samples, gap + each_way / samples)
    loss_rate = each_way / (samples * (1 - gap) - each_way)
    chance *= stats.binom.pmf(losses, np.maximum(samples - wins, 0), loss_rate)
    is_found = stats.binom.cdf(losses, wins + losses, 0.5) < 0.025
    assert_allclose(chance[is_found].sum(), 0.8, atol=0.005)


@pytest.mark.parametrize("runs", [2, 3, 5])
@pytest.mark.parametrize("ids", [False, True])
def test_a_test_of_few_runs_has_the_power_that_it_claims(runs, ids):
    gaps = np.array([6, -8, 10, -5, 1])[:runs]
    a, b = (
        [answered(np.arange(2000) < right, ids) for right in side]
        for side in (1600 + gaps, [1600] * runs)
    )
    result = ecm.compare(a, b, paired=True)
    gap = float(re.search(r"power for a gap of ([\d.]+)", result.describe())[1]) / 100
    spread = (gaps / 2000).std(ddof=1)
    studies = np.random.default_rng(0).normal(gap, spread, (runs, 40_000))
    power = np.mean(stats.ttest_1samp(studies, 0).pvalue < 0.05)
    assert_allclose(power, 0.8, atol=0.012)
    if ids:  # a larger test set does not make up for the runs
        with pytest.raises(ValueError, match="takes more runs"):
            result.episodes_for(gap=0.97 * gap)
        assert result.episodes_for(gap=1.03 * gap) < 2000


def test_a_few_episodes_that_differ_support_no_claim_of_power():
    episodes = random_episodes(0, 200, way=5, queries=10)
    others = [
        (c, gt, gt if n < 2 else pred) for n, (c, gt, pred) in enumerate(episodes)
    ]
    result = ecm.compare(collect(episodes), collect(others))
    assert "not significant" in result.describe()
    assert "power" not in result.describe()
    text = " ".join(str(result).split())
    assert "four times in five" not in text
    assert "too few to say how many episodes" in text


def test_a_design_effect_is_named():
    episodes = [([0, 1], [0] * 9, [int(n < 2)] * 9) for n in range(100)]
    assert (
        "Wilson (1927) at an effective sample size"
        in collect(episodes).report().describe()
    )


def page_text(page):
    page.to_html("page.html")
    text = re.sub('<p id="paragraph">.*', "", Path("page.html").read_text("utf-8"))
    return html.unescape(text)


EPISODES = random_episodes(0, 60, way=4, queries=12)
UNTIDY = {
    "got no answer": lambda: collect(
        [(c, gt, p - (p == 0)) for c, gt, p in EPISODES], no_answer=-1
    ),
    "both supports and queries, which may bias": lambda: collect(
        sampled_episodes(0, 60), subjects=np.arange(54) % 9
    ),
    "60 episodes came before": lambda: collect(EPISODES * 2),
    "are tries of": lambda: collect(sampled_episodes(0, 10) * 2),
    "class lists start again": lambda: collect(
        EPISODES + [(c, g, g) for c, g, _ in EPISODES]
    ),
    "batches of one test set": lambda: collect(
        [(range(4), g, p) for _, g, p in EPISODES]
    ),
    "below chance": lambda: collect([(c, g, (g + 1) % 4) for c, g, _ in EPISODES]),
}


@pytest.mark.parametrize("caution", UNTIDY)
def test_every_caution_reaches_every_text(caution):
    agg = UNTIDY[caution]()
    agg.metadata = {"m": 0}
    report, result = agg.report(), ecm.compare(agg, agg, paired=False)
    texts = [
        report.describe(),
        result.describe(),
        ecm.table([agg], rows="m").describe(),
    ]
    assert all(f"episodic_cm {ecm.__version__}" in text for text in texts)
    assert all("add_queries" not in text for text in texts)
    for text in [*texts, report, result, page_text(report), page_text(result)]:
        assert caution in " ".join(str(text).split())


def test_a_page_that_cannot_tell_relates_the_gaps_and_says_what_would_help():
    result = ecm.compare(*designs.simulate(designs.Design(ids="none"), 1))
    text = page_text(result)
    assert (
        f"was seen, {abs(100 * result.difference.mean):.2f} points, may be luck" in text
    )
    assert re.search(r"About [\d,]+ episodes would find a gap of [\d.]+ points", text)
    assert "episodes_for" not in text


def test_descriptions_of_a_matrix_and_of_nothing():
    text = ecm.ConfusionMatrix([[3, 1], [0, 4]]).report().describe()
    assert "87.50% (2 classes, 8 queries)" in text
    assert f"episodic_cm {ecm.__version__}" in text
    assert ecm.EpisodeAggregator().report().describe() == "Nothing has been tested yet."
