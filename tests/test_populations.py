"""Intervals over samples and over classes, against plain loops over the formulas."""

from collections import Counter, defaultdict

import numpy as np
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


def hits(episodes):
    return [1.0 * (gt == pred) for _, gt, pred, _ in episodes]


def jackknife(episodes, outcomes, for_accuracy):
    """Return J, J without supports, and n, for each class."""
    mine = [{c: e[0][e[1]] == c for c in e[0]} for e in episodes]
    pooled = {
        c: np.concatenate(
            [y[own[c]] for y, own in zip(outcomes, mine, strict=True) if c in own]
        )
        for c in range(6)
    }
    residuals = []
    for (classes, gt, _, _), y in zip(episodes, outcomes, strict=True):
        r = y - [pooled[c].mean() for c in classes[gt]]
        sizes = (
            len(episodes) * len(y)
            if for_accuracy
            else [len(pooled[c]) for c in classes[gt]]
        )
        residuals.append(r / sizes)
    results = []
    for c in range(6):
        rows = [
            (
                r[own[c]],
                r.sum(),
                e[3]["query_ids"][own[c]],
                e[3]["support_ids"][e[3]["support_ids"] // 9 == c],
            )
            for e, r, own in zip(episodes, residuals, mine, strict=True)
            if c in own
        ]
        times = Counter(
            s for *_, queries, supports in rows for s in [*queries, *supports]
        )
        a = np.array([len(queries) + len(supports) for *_, queries, supports in rows])
        n = max(
            len(times),
            (a.sum() ** 2 - a @ a) / sum(t * (t - 1) for t in times.values()),
        )
        both = []
        for with_supports in True, False:
            influence, noise, shots = defaultdict(float), 0, []
            for r, whole, queries, supports in rows:
                u = (
                    whole - np.mean([row[1] for row in rows])
                    if for_accuracy
                    else r.sum()
                )
                supports = supports if with_supports else []
                for sample, value in [
                    *zip(queries, r, strict=True),
                    *((s, u) for s in supports),
                ]:
                    influence[sample] += value
                shots.append(k := len(supports))
                noise += r @ r + k * u**2 - (r.sum() + k * u) ** 2 / n
            s = np.array(list(influence.values()))
            both.append(
                n
                * (n - 1)
                / (n - np.mean(shots) - 1) ** 2
                * (s @ s - s.sum() ** 2 / n - noise)
            )
        results.append([*both, n])
    return np.transpose(results)


def variance_over_samples(episodes, outcomes):
    j, j0, _ = jackknife(episodes, outcomes, for_accuracy=True)
    return stats.sem([y.mean() for y in outcomes]) ** 2 + max(j.sum(), j0.sum(), 0)


def variance_over_classes(episodes, outcomes):
    means, ways = (
        np.array([y.mean() for y in outcomes]),
        np.array([len(e[0]) for e in episodes]),
    )
    a = means - means.mean()
    sums = np.array([a[[c in e[0] for e in episodes]].sum() for c in range(6)])
    extra = (
        30
        / (6 - ways.mean()) ** 2
        * (sums @ sums - np.sum(ways * (1 - ways / 6) * a**2))
    )
    return stats.sem(means) ** 2 + max(0, extra / len(a) ** 2)


@pytest.mark.parametrize("chunk_size", [10**6, 300])
def test_accuracy(chunk_size, monkeypatch):
    monkeypatch.setattr("episodic_cm.core.ragged.CHUNK_SIZE", chunk_size)
    agg = collect(A, num_classes=7)
    plain, samples, classes = (
        agg.episode_accuracy(over=o) for o in ("episodes", "samples", "classes")
    )
    assert plain == agg.episode_accuracy()
    assert plain.mean == samples.mean == classes.mean
    assert samples.half_width > 1.3 * plain.half_width
    assert_allclose(samples.half_width, Z * variance_over_samples(A, hits(A)) ** 0.5)
    error = variance_over_classes(A, hits(A)) ** 0.5 / plain.mean / (1 - plain.mean)
    expected = special.expit(
        stats.t.interval(0.95, 5, special.logit(plain.mean), error)
    )
    assert_allclose([classes.low, classes.high], expected)
    for estimate in plain, samples, classes:
        assert f"95% CI over {estimate.over}" in str(estimate)
    summary = agg.report().to_dict()
    assert summary["accuracy_over_samples"]["low"] == samples.low
    assert summary["accuracy_over_classes"]["low"] == classes.low


def test_recall():
    agg = collect(A)
    table, plain = agg.per_class(), agg.per_class(over="episodes")
    assert (table.attrs["over"], plain.attrs["over"]) == ("samples", "episodes")
    assert plain.equals(collect(e[:3] for e in A).per_class())
    p, (j, j0, n) = table["recall"], jackknife(A, hits(A), for_accuracy=False)
    share = ((n - 1) * np.max([j, j0, 0 * j], axis=0) / (p * (1 - p)) + 2 / n) / (n + 1)
    for end in "recall_low", "recall_high":
        # Each end of Wilson's interval solves this for one over the trials.
        per_trial = [
            (p - t[end]) ** 2 / (Z**2 * t[end] * (1 - t[end])) for t in (table, plain)
        ]
        assert_allclose(per_trial[0], per_trial[1] + share)
    assert "over samples" in agg.plot_recall().get_xlabel()
    assert "over episodes" in agg.plot_recall(over="episodes").get_xlabel()


@pytest.mark.parametrize("paired", [True, False])
def test_differences(paired):
    other = B if paired else OTHERS
    gains = [a - b for a, b in zip(hits(A), hits(B), strict=True)]
    terms = [(A, gains)] if paired else [(A, hits(A)), (OTHERS, hits(OTHERS))]
    # Another order of labels and of queries must not matter.
    flipped = [
        (
            c[::-1],
            len(c) - 1 - gt[::-1],
            len(c) - 1 - pred[::-1],
            ids
            | {
                "query_ids": ids["query_ids"][::-1],
                "support_labels": len(c) - 1 - ids["support_labels"],
            },
        )
        for c, gt, pred, ids in other
    ]
    a, b = collect(A), collect(flipped)
    result, plain, classes = (
        ecm.compare(a, b, over=o) for o in (None, "episodes", "classes")
    )
    assert (result.paired, result.difference.over) == (paired, "samples")
    error = sum(variance_over_samples(*term) for term in terms) ** 0.5
    assert_allclose(result.difference.half_width, Z * error)
    assert_allclose(
        result.p_value, 2 * stats.norm.sf(abs(result.difference.mean) / error)
    )
    error = sum(variance_over_classes(*term) for term in terms) ** 0.5
    assert_allclose(classes.difference.half_width, stats.t.isf(0.025, 5) * error)
    assert classes.per_class.equals(result.per_class)
    assert f"over new classes: ± {classes.difference.half_width:.2%}" in str(result)
    assert plain == ecm.compare(a, collect(e[:3] for e in flipped))

    if paired:
        j, j0, n = jackknife(A, gains, for_accuracy=False)
        m = a.per_class()["episodes"]
        before = (
            plain.per_class.eval("high - difference") / stats.t.isf(0.025, m - 1)
        ) ** 2
        variance = before + np.max([j, j0, 0 * j], axis=0)
        expected = stats.t.isf(0.025, np.minimum(n, m) - 1) * variance**0.5
        assert_allclose(result.per_class.eval("high - difference"), expected)


def test_one_model_on_two_halves_of_the_drawings_does_not_differ_from_itself():
    embeddings, rng = (
        ecm.datasets.load_omniglot().embeddings[:24],
        np.random.default_rng(0),
    )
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
    "agg",
    [
        two_classes(30, lambda n: n % 2, lambda n: 1 - n % 2),
        two_classes(30, lambda n: 1 + n, lambda n: 0),
    ],
    ids=["two samples a class", "one fixed support"],
)
def test_too_few_samples_give_no_interval_and_say_so(agg):
    assert "no interval over samples: too few" in str(
        agg.episode_accuracy(over="samples")
    )
    assert "no interval over classes: too few" in str(
        agg.episode_accuracy(over="classes")
    )
    assert agg.per_class()["recall_low"].isna().all()
    assert agg.per_class(over="episodes")["recall_low"].notna().all()
    assert str(agg.report()).count("too few data") == 3
    assert "too few data" in agg.plot_recall().get_xlabel()
    assert np.isnan(ecm.compare(agg, agg).p_value)
    assert "cannot be tested over samples" in str(ecm.compare(agg, agg))


@pytest.mark.parametrize("count", [1, 2, 40])
def test_a_perfect_model_is_not_certain_of_other_data(count):
    agg = collect((c, gt, gt, ids) for c, gt, _, ids in A[:count])
    for over in "samples", "classes":
        assert np.isnan(agg.episode_accuracy(over=over).low)
    assert not (agg.per_class()["recall_low"] > 0.9).any()
    assert "nan" not in str(agg.report())


def test_asking_for_samples_without_both_ids():
    queries_only = collect((*e[:3], {"query_ids": e[3]["query_ids"]}) for e in A)
    for agg in queries_only, collect(random_episodes(0, 9, range(6))):
        assert agg.per_class().attrs["over"] == "episodes"
        assert "over new samples: pass query_ids" in str(agg.report())
        for call in (
            agg.episode_accuracy,
            agg.per_class,
            agg.plot_recall,
            agg.to_matrix().per_class,
            lambda over, agg=agg: ecm.compare(collect(A), agg, over=over),
        ):
            with pytest.raises(ValueError, match="both queries and supports"):
                call(over="samples")
            with pytest.raises(ValueError, match="over must be"):
                call(over="images")
    with pytest.raises(ValueError, match="'episodes' or 'samples', not 'classes'"):
        queries_only.per_class(over="classes")
