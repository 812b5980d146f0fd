"""Intervals over samples and over classes, against plain loops over the formulas."""

from collections import Counter

import numpy as np
import pandas as pd
import plain_rule
import pytest
from helpers import collect, random_episodes, sampled_episodes
from numpy.testing import assert_allclose
from scipy import special, stats

import episodic_cm as ecm

A = sampled_episodes(0, 150)
rng = np.random.default_rng(1)
B = [
    (c, gt, np.where(ids["query_ids"] % 4 == 0, 0, pred), ids) for c, gt, pred, ids in A
]
OTHERS = sampled_episodes(5, 120, skill=0.6)
Z = stats.norm.isf(0.025)


SUBJECTS = {
    "nested": np.arange(54) // 3,
    "crossed": np.arange(54) % 9 // 2,
    "in part": np.where(np.arange(54) < 27, np.arange(54) % 9, np.arange(54) // 2),
}


def hits(episodes):
    return [1.0 * (gt == pred) for _, gt, pred, _ in episodes]


def jackknife(episodes, outcomes, unit_of, chosen=None):
    """Return the extra variance of one run and its freedom, from the plain loop.

    `unit_of` gives each sample's unit, or is None for classes. `chosen` says whether a
    query of a class, beside a class list, is in the figure; by default an accuracy.
    """
    answers, shared = plain_rule.stack([[episodes]], unit_of, [outcomes], chosen)
    return plain_rule.jackknife(answers, shared, unit_of)


def spread(episodes, outcomes, unit_of):
    """Return the variance of a mean over episodes, and its freedom."""
    extra, freedom = jackknife(episodes, outcomes, unit_of)
    means = [y.mean() for y in outcomes]
    return stats.sem(means) ** 2 + extra, min(freedom, len(means) - 1)


@pytest.fixture(params=["samples", "classes", *SUBJECTS])
def scope(request):
    """Return `over`, each sample's unit, and the subjects to declare."""
    if subjects := list(SUBJECTS.get(request.param, [])):
        return "subjects", np.array(subjects), subjects
    return request.param, np.arange(54) if request.param == "samples" else None, None


@pytest.mark.parametrize("chunk_size", [10**6, 300])
def test_accuracy(scope, chunk_size, monkeypatch):
    monkeypatch.setattr("episodic_cm.core.ragged.CHUNK_SIZE", chunk_size)
    over, unit_of, subjects = scope
    agg = collect(A, num_classes=7, subjects=subjects)
    plain, found = agg.episode_accuracy(), agg.episode_accuracy(over=over)
    variance, freedom = spread(A, hits(A), unit_of)
    error = variance**0.5 / plain.mean / (1 - plain.mean)
    expected = stats.t.interval(0.95, freedom, special.logit(plain.mean), error)
    assert_allclose([found.low, found.high], special.expit(expected))
    assert (plain.over, plain.mean) == ("episodes", found.mean)
    units = 6 if unit_of is None else len(set(unit_of))
    assert f"95% CI over {units} {over}" in str(found)
    assert agg.report().to_dict()[f"accuracy_over_{over}"]["low"] == found.low


def class_size(c):
    drawn = [
        [s for s in [*e[3]["query_ids"], *e[3]["support_ids"]] if s // 9 == c]
        for e in A
    ]
    a = np.array(list(map(len, drawn)))
    times = Counter(s for each in drawn for s in each)
    return max(9, (a.sum() ** 2 - a @ a) / sum(t * (t - 1) for t in times.values()))


@pytest.mark.parametrize("scope", ["samples", *SUBJECTS], indirect=True)
@pytest.mark.parametrize("chunk_size", [10**6, 300])
def test_recalls_groups_and_pair_rates(scope, chunk_size, monkeypatch):
    monkeypatch.setattr("episodic_cm.core.ragged.CHUNK_SIZE", chunk_size)
    over, unit_of, subjects = scope
    agg = collect(A, num_classes=6, class_groups=list("xxyyyz"), subjects=subjects)

    def check(rate, high, plain_high, outcomes, classes, chosen):
        extra, freedom = jackknife(A, outcomes, unit_of, chosen)
        n, units = sum(map(class_size, classes)), freedom + 1
        share = (freedom * extra / (rate * (1 - rate)) + 2 / n) / (units + 1)
        z = stats.t.isf(0.025, freedom / max(1 - units / n, 1e-3) ** 2)
        # Each end of Wilson's interval solves this for one over the trials.
        ours, plain = (
            (rate - end) ** 2 / (end * (1 - end)) for end in (high, plain_high)
        )
        assert_allclose(ours / z**2, plain / Z**2 + share, rtol=1e-6)

    table, plain = agg.per_class(), agg.per_class(over="episodes")
    assert plain.equals(collect(e[:3] for e in A).per_class())
    for i in 0, 5:
        ends = table["recall_high"][i], plain["recall_high"][i]
        check(table["recall"][i], *ends, hits(A), [i], lambda c, _, i=i: c == i)
    group, plain = (agg.per_group(over=o).loc["y"] for o in (None, "episodes"))
    ends = group["recall_high"], plain["recall_high"]
    check(group["recall"], *ends, hits(A), [2, 3, 4], lambda c, _: c in (2, 3, 4))
    top, plain = (agg.top_confusions(3, over=o) for o in (None, "episodes"))
    assert top.iloc[:, :9].equals(plain.iloc[:, :9])
    for row, high in zip(top.itertuples(), plain["high"], strict=True):
        called = [1.0 * (c[pred] == row.pred) for c, _, pred, _ in A]
        met = lambda c, offered, row=row: c == row.true and row.pred in offered  # noqa: E731
        check(row.pair_rate, row.high, high, called, [row.true], met)
    for ax in agg.plot_recall(), agg.plot_confusions():
        assert f"over {len(set(unit_of))} {over}" in " ".join(ax.get_xlabel().split())
    assert "over 150 episodes" in agg.plot_recall(over="episodes").get_xlabel()


@pytest.mark.parametrize("paired", [True, False])
def test_differences(scope, paired):
    over, unit_of, subjects = scope
    gains = [a - b for a, b in zip(hits(A), hits(B), strict=True)]
    # Another order of labels and of queries must not matter.
    flipped = []
    for c, gt, pred, ids in B if paired else OTHERS:
        last = len(c) - 1
        changed = {"query_ids": ids["query_ids"][::-1]}
        changed["support_labels"] = last - ids["support_labels"]
        flipped.append((c[::-1], last - gt[::-1], last - pred[::-1], ids | changed))
    a, b = collect(A, subjects=subjects), collect(flipped)
    result, plain = ecm.compare(a, b, over=over), ecm.compare(a, b, over="episodes")
    assert result.paired is paired
    assert ecm.compare(a, b).difference.over == ("subjects" if subjects else "samples")
    [(variance, freedom)] = plain_rule.spreads(
        [[A], [B if paired else OTHERS]], unit_of
    )
    t = stats.t(freedom, 0, variance**0.5)
    assert_allclose(result.difference.half_width, t.isf(0.025))
    assert_allclose(result.p_value, 2 * t.sf(abs(result.difference.mean)))
    assert plain == ecm.compare(a, collect(e[:3] for e in flipped))

    if paired and unit_of is not None:
        extra, freedom = jackknife(A, gains, unit_of, lambda c, _: c == 2)
        m = a.per_class()["episodes"][2]
        before = plain.per_class.eval("high - difference")[2]
        variance = (before / stats.t.isf(0.025, m - 1)) ** 2 + extra
        expected = stats.t.isf(0.025, min(freedom, m - 1)) * variance**0.5
        assert_allclose(result.per_class.eval("high - difference")[2], expected)


def test_a_sample_of_a_long_runs_episodes_gives_nearly_the_same(monkeypatch):
    episodes = sampled_episodes(0, 3000)
    whole = collect(episodes)
    expected = whole.episode_accuracy(over="samples"), whole.per_class()
    monkeypatch.setattr("episodic_cm.stats.inference.units._MOST_QUERIES", 8000)
    part = collect(episodes)
    found = part.episode_accuracy(over="samples")
    assert found != expected[0]
    assert_allclose(found.half_width, expected[0].half_width, rtol=0.1)
    assert_allclose(
        part.per_class()["recall_low"], expected[1]["recall_low"], atol=0.03
    )


@pytest.mark.parametrize("has_subjects", [False, True])
def test_the_weakest_classes_of_a_long_report_are_rows_of_per_class(has_subjects):
    sampler = ecm.EpisodeSampler(
        np.arange(2400) // 300, way=4, queries=40, episodes=1500
    )
    agg = ecm.EpisodeAggregator(8)
    for episode in sampler:
        is_hard = episode.query_ids % 300 < episode.query_ids // 20
        agg.add(episode, (episode.gt + is_hard) % 4)
    if has_subjects:
        agg.subjects = np.arange(2400) % 300 // 10
    found = pd.DataFrame(agg.report().to_dict()["weakest_classes"]).set_index("id")
    expected = agg.per_class().loc[[7, 6, 5, 4, 3]]
    pd.testing.assert_frame_equal(found, expected, rtol=1e-12)


@pytest.mark.parametrize(("over", "limit"), [("samples", 75_000), ("classes", 5000)])
def test_a_sample_of_a_long_run_keeps_its_accuracy_and_width(monkeypatch, over, limit):
    ratios = []
    for seed in range(4):  # one sample's width has a noise of about 7%
        episodes = list(ecm.datasets.omniglot_episodes(3000, with_ids=True, seed=seed))
        expected = collect(episodes).episode_accuracy(over=over)
        with monkeypatch.context() as patch:
            patch.setattr("episodic_cm.stats.inference.units._MOST_QUERIES", limit)
            found = collect(episodes).episode_accuracy(over=over)
        assert (found.mean, found.n) == (expected.mean, expected.n)
        assert found.half_width != expected.half_width
        ratios.append(found.half_width / expected.half_width)
    assert np.mean(abs(np.array(ratios) - 1)) < 0.1


@pytest.mark.parametrize("with_ids", [True, False])
def test_that_sample_does_not_depend_on_how_a_run_was_split(monkeypatch, with_ids):
    monkeypatch.setattr("episodic_cm.stats.inference.units._MOST_QUERIES", 1500)
    sides = [
        list(ecm.datasets.omniglot_episodes(600, with_ids=with_ids, checkpoint=name))
        for name in ("final", "early")
    ]
    found = []
    for parts in 1, 3, 8:
        a, b = (
            ecm.merge(
                collect(side[n::parts], range(600)[n::parts]) for n in range(parts)
            )
            for side in sides
        )
        over = "samples" if with_ids else "classes"
        found.append(
            [ecm.compare(a, b, over=over).p_value, a.episode_accuracy(over=over).low]
        )
    assert_allclose(found[1:], [found[0]] * 2)


def test_one_model_on_two_halves_of_the_drawings_does_not_differ_from_itself():
    embeddings = ecm.datasets.load_omniglot().embeddings[:24]
    rng = np.random.default_rng(0)
    drawings, runs = rng.random((24, 20)).argsort(), []
    for half in np.split(drawings + 20 * np.arange(24)[:, None], 2, axis=1):
        classes = rng.random((1500, 24)).argsort()[:, :5]
        ids = rng.permuted(half[classes], axis=2)
        support, query = ids[..., 0], ids[..., 1:].reshape(1500, -1)
        x = embeddings.reshape(-1, 64)
        pred = (
            2 * x[query] @ x[support].swapaxes(1, 2)
            - np.square(x[support]).sum(2)[:, None]
        ).argmax(2)
        runs.append(agg := ecm.EpisodeAggregator())
        agg.add_episodes(
            classes,
            np.repeat(range(5), 9),
            pred,
            query_ids=query,
            support_ids=support,
            support_labels=range(5),
        )
    assert ecm.compare(*runs, over="episodes").per_class["significant"].sum() > 10
    assert not ecm.compare(*runs).per_class["significant"].any()


def two_classes(count, queries, supports):
    return collect(
        (
            [0, 1],
            [0, 1],
            [n % 3 % 2, 1],
            {
                "query_ids": [queries(n), 100 + queries(n)],
                "support_ids": [supports(n), 100 + supports(n)],
                "support_labels": [0, 1],
            },
        )
        for n in range(count)
    )


@pytest.mark.parametrize(
    ("agg", "samples"),
    [
        (two_classes(30, lambda n: n % 2, lambda n: 1 - n % 2), 4),
        (two_classes(30, lambda n: 1 + n, lambda n: 0), 60),
    ],
    ids=["two samples a class", "one fixed support"],
)
def test_supports_that_cannot_vary_count_as_part_of_the_model(agg, samples):
    scope = f"over {samples} samples, with these supports"
    assert scope in str(agg.episode_accuracy(over="samples"))
    assert scope in str(ecm.compare(agg, agg).difference)
    assert scope in " ".join(agg.plot_recall().get_xlabel().split())
    assert agg.per_class()["recall_low"].notna().all()
    assert "holds with these supports" in " ".join(str(agg.report()).split())
    assert "no interval over 2 classes: too few" in str(
        agg.episode_accuracy(over="classes")
    )


def test_one_sample_of_a_class_gives_it_no_interval_and_says_so():
    agg = two_classes(30, lambda n: 0, lambda n: 1 + n)
    assert agg.per_class()["recall_low"].isna().all()
    assert agg.per_class(over="episodes")["recall_low"].notna().all()
    assert "too few data" in str(agg.report())
    assert "too few data" in agg.plot_recall().get_xlabel()


@pytest.mark.parametrize("count", [1, 2, 40])
def test_a_perfect_model_is_not_certain_of_other_data(count):
    agg = collect((c, gt, gt, ids) for c, gt, _, ids in A[:count])
    for over in "samples", "classes":
        assert not agg.episode_accuracy(over=over).low > 0.95
    assert not (agg.per_class()["recall_low"] > 0.9).any()
    assert "nan" not in str(agg.report())


def test_query_ids_suffice_for_samples():
    agg = collect((*e[:3], {"query_ids": e[3]["query_ids"]}) for e in A)
    answers, _ = plain_rule.stack([[A]], np.arange(54))
    extra, freedom = plain_rule.jackknife(answers, {}, np.arange(54))
    mean = agg.episode_accuracy().mean
    error = (plain_rule.over_draws(answers)[0] + extra) ** 0.5 / mean / (1 - mean)
    expected = stats.t.interval(0.95, min(freedom, 149), special.logit(mean), error)
    found = agg.episode_accuracy(over="samples")
    assert_allclose([found.low, found.high], special.expit(expected))
    assert found.with_these_supports
    assert agg.per_class().attrs["over"] == "samples"
    assert not collect(A).episode_accuracy(over="samples").with_these_supports


def test_asking_for_samples_without_ids():
    agg = collect(random_episodes(0, 9, range(6)))
    assert agg.per_class().attrs["over"] == "episodes"
    assert "not for new samples" in str(agg.report())
    for call in (
        agg.episode_accuracy,
        agg.per_class,
        agg.plot_recall,
        agg.to_matrix().per_class,
        lambda over: ecm.compare(collect(A), agg, over=over),
    ):
        with pytest.raises(ValueError, match="needs the ids of the samples"):
            call(over="samples")
        with pytest.raises(ValueError, match="over must be"):
            call(over="images")
    with pytest.raises(ValueError, match="'samples' or 'subjects', not 'classes'"):
        agg.per_class(over="classes")
