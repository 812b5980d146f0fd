"""The user's own values: how they come in, and their intervals, tests and text."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import random_episodes, sampled_episodes, words
from numpy.testing import assert_allclose
from scipy import stats

import episodic_cm as ecm
from benchmarks.simulations import values as simulated
from episodic_cm.cli import main
from episodic_cm.collecting import store
from episodic_cm.core import limits

DECLARED = {"auroc": "max", "loss": "min"}
EPISODES = random_episodes(0, 50, way=4)


def valued(seed, /, episodes=EPISODES, scale=1, options=None, **metadata):
    """Return a run, with its AUROC of each episode and its losses of each query."""
    rng, aurocs, losses = np.random.default_rng(seed), [], []
    agg = ecm.EpisodeAggregator(values=DECLARED, metadata=metadata, **options or {})
    for classes, gt, pred, *ids in episodes:
        aurocs.append(scale * rng.normal(0.9 + seed / 100, 0.05))
        losses.append(scale * (rng.gamma(2, size=len(gt)) + (gt != pred)))
        values = {"auroc": aurocs[-1], "loss": losses[-1]}
        agg.add_episode(classes, gt, pred, values=values, **(ids[0] if ids else {}))
    return agg, {
        "auroc": np.array(aurocs),
        "loss": np.array(list(map(np.mean, losses))),
    }


def fixed(numbers, ids=None, direction="min", options=None, **metadata):
    agg = ecm.EpisodeAggregator(
        values={"v": direction}, metadata=metadata, **options or {}
    )
    gt = (np.arange(len(numbers)) if ids is None else ids) % 3
    for rows in np.array_split(np.arange(len(gt)), 3):
        own = None if ids is None else ids[rows]
        agg.add_queries(
            gt[rows], gt[rows] // 2, query_ids=own, values={"v": numbers[rows]}
        )
    return agg


def assert_is_scipys(estimate, test):
    assert_allclose([estimate.low, estimate.high], test.confidence_interval())
    assert not estimate.is_adapted


@pytest.mark.parametrize("name", DECLARED)
def test_over_episodes_the_interval_and_the_tests_are_scipys(name):
    (a, x), (b, y) = valued(0), valued(1)
    other, z = valued(2, random_episodes(1, 40, way=4))
    estimate = a.estimate(name)
    assert_is_scipys(estimate, stats.ttest_1samp(x[name], 0))
    assert_allclose(
        [a.metrics()[name], estimate.std], [x[name].mean(), stats.tstd(x[name])]
    )
    assert_allclose(a.episodes()[name], x[name])
    for result, test in [
        (ecm.compare(a, b, metric=name), stats.ttest_rel(x[name], y[name])),
        (
            ecm.compare(a, other, metric=name),
            stats.ttest_ind(x[name], z[name], equal_var=False),
        ),
    ]:
        assert_is_scipys(result.difference, test)
        assert_allclose(result.p_value, test.pvalue)
        assert "adapted" not in result.describe()


@pytest.mark.parametrize("has_ids", [False, True])
def test_on_a_test_set_each_query_is_a_draw(has_ids):
    x, y = np.random.default_rng(0).gamma(2, size=(2, 90))
    a, b = (fixed(each, np.arange(90) if has_ids else None) for each in (x, y))
    assert_is_scipys(a.estimate("v"), stats.ttest_1samp(x, 0))
    test = stats.ttest_rel(x, y) if has_ids else stats.ttest_ind(x, y, equal_var=False)
    assert_is_scipys(ecm.compare(a, b, metric="v").difference, test)


def test_a_cut_takes_the_values_along():
    x, y = np.random.default_rng(0).gamma(2, size=(2, 90))
    result = ecm.compare(
        fixed(x, np.arange(90)), fixed(y[:70], np.arange(70)), metric="v"
    )
    assert_is_scipys(result.difference, stats.ttest_rel(x[:70], y[:70]))


def test_over_subjects_the_variance_is_clustered():
    rng, who = np.random.default_rng(0), np.arange(600) // 30
    x = rng.normal(size=20)[who] + rng.normal(size=600)
    estimate = fixed(x, np.arange(600), options={"subjects": who}).estimate("v")
    expected = stats.ttest_1samp(
        x.reshape(20, 30).mean(axis=1), 0
    ).confidence_interval()
    assert_allclose(estimate.high - estimate.low, np.ptp(expected), rtol=0.05)


@pytest.mark.parametrize("scale", [1e3, 1e-4, 1e-20])
@pytest.mark.parametrize("over", ["episodes", "samples", "subjects", "classes"])
@pytest.mark.parametrize("name", DECLARED)
def test_intervals_follow_the_scale_of_a_value(name, over, scale):
    def results(scale):
        episodes, options = sampled_episodes(0, 40), {"subjects": np.arange(54) // 2}
        runs = [
            valued(n, episodes, scale, options, m=n // 2, k=0, seed=n % 2)[0]
            for n in range(4)
        ]
        layout = {"rows": "m", "columns": "k", "across": "seed", "average": "k"}
        cells = ecm.table(runs, metric=name, over=over, **layout).cells
        found = [runs[0].estimate(name, over=over)]
        for a, b in (runs[0], runs[2]), (runs[:2], runs[2:]):
            found.append(ecm.compare(a, b, metric=name, over=over).difference)
        return [
            *([each.low, each.high] for each in found),
            *cells[["low", "high"]].values,
        ]

    assert_allclose(results(scale), scale * np.array(results(1)), equal_nan=False)


def test_a_value_that_never_varies_has_no_interval_and_no_test():
    runs = []
    for value in 0.1, 0.3:
        runs.append(ecm.EpisodeAggregator(values=DECLARED))
        for classes, gt, pred in EPISODES:
            values = {"auroc": value, "loss": np.full(len(gt), value)}
            runs[-1].add_episode(classes, gt, pred, values=values)
    for name in DECLARED:
        assert "0.1000 (no interval over 50 episodes: the value never varies)" in str(
            runs[0].estimate(name)
        )
        assert "cannot be tested: the value never varies" in words(
            ecm.compare(*runs, metric=name)
        )
    assert np.isnan(fixed(np.full(30, 0.1)).estimate("v").low)
    same = ecm.compare(valued(0)[0], valued(0)[0], metric="loss")
    assert "the difference never varies" in words(same)


@pytest.mark.parametrize("skill", [0.7, 0.995, 1])
@pytest.mark.parametrize(
    "form", ["episodes", "ids", "a test set", "a test set with ids"]
)
def test_booleans_get_the_accuracys_interval_and_test(form, skill):
    runs = []
    for n in range(4):
        rng = np.random.default_rng(n)
        agg = ecm.EpisodeAggregator(
            values={"hit": "max"}, metadata={"m": n // 2, "seed": n}
        )
        for number, (classes, gt, _, ids) in enumerate(sampled_episodes(0, 40)):
            pred = np.where(rng.random(len(gt)) < skill, gt, (gt + 1) % len(classes))
            given = {"values": {"hit": gt == pred}}
            if form.startswith("a test set"):
                if "ids" in form:
                    given["query_ids"] = 100 * number + np.arange(len(gt))
                agg.add_queries(classes[gt], classes[pred], **given)
            else:
                agg.add_episode(
                    classes, gt, pred, **given, **(ids if form == "ids" else {})
                )
        runs.append(agg)
    texts = []
    for metric in "hit", "episode_accuracy":
        texts.append(found := [])
        for over in None, "classes", *(["samples"] * (form != "episodes")):
            found.append(str(runs[0].estimate(metric, over=over)))
        for a, b in (runs[0], runs[2]), (runs[:2], runs[2:]):
            result = ecm.compare(a, b, metric=metric)
            found += [str(result.difference), round(result.p_value, 9)]
        table = ecm.table(runs, rows="m", across="seed", metric=metric)
        found += table.to_markdown().splitlines()[2:4]
    assert texts[0] == texts[1]
    assert runs[0].queries()["hit"].dtype == bool


def test_a_rate_of_rare_events_mirrors_one_near_100_percent():
    agg = ecm.EpisodeAggregator(values={"fails": "min", "works": "max"})
    for number, (classes, gt, pred) in enumerate(
        random_episodes(0, 50, way=4, queries=9)
    ):
        fails = np.arange(9) < number - 46
        agg.add_episode(classes, gt, pred, values={"fails": fails, "works": ~fails})
    fails, works = agg.estimate("fails"), agg.estimate("works")
    assert fails.method == "Wilson"
    assert_allclose([fails.low, fails.high], [1 - works.high, 1 - works.low])


def of_samples(seed, as_table=False):
    """Return a run whose value of an episode is the mean luck of its queries."""
    rng, agg = np.random.default_rng(seed), ecm.EpisodeAggregator(values={"v": "max"})
    luck, gt = rng.normal(size=200), np.repeat(range(3), 4)
    classes = rng.random((300, 10)).argsort()[:, :3]
    ids = 20 * classes[..., None] + rng.random((300, 3, 20)).argsort()[..., :4]
    ids, value = ids.reshape(300, -1), luck[ids].mean(axis=(1, 2))
    if as_table:
        rows = {
            "e": np.arange(300).repeat(12),
            "y": classes[:, gt].ravel(),
            "id": ids.ravel(),
        }
        frame = pd.DataFrame(rows | {"guess": rows["y"], "v": value.repeat(12)})
        columns = {"episode": "e", "true": "y", "pred": "guess", "sample": "id"}
        return ecm.from_predictions(frame, values={"v": "max"}, **columns)
    agg.add_episodes(
        classes, gt, np.tile(gt, (300, 1)), query_ids=ids, values={"v": value}
    )
    return agg


def test_each_query_touches_the_value_of_its_whole_episode():
    widths = [
        of_samples(seed).estimate("v", over="samples").half_width for seed in range(12)
    ]
    # The mean of 200 samples, and then of 3,600 draws from those.
    assert_allclose(np.mean(widths), 1.96 * np.sqrt(1 / 200 + 1 / 3600), rtol=0.15)
    as_table = of_samples(0, as_table=True).estimate("v", over="samples")
    assert_allclose(as_table.half_width, widths[0])


def test_over_few_subjects_the_value_of_whole_episodes_covers():
    design = simulated.Design("", "subjects", subjects=10)
    tests = [simulated.simulate(design, seed)[0][0] for seed in range(1500)]
    truth = np.mean([simulated.values_of(test)["auroc"].mean() for test in tests])
    found = [
        simulated.collect(design, test).estimate("auroc", over="subjects")
        for test in tests[:100]
    ]
    assert np.mean([each.low <= truth <= each.high for each in found]) >= 0.9


def test_a_value_that_may_rest_on_ignored_queries_is_over_episodes():
    design = simulated.Design("", "samples", is_open_set=True)
    tests = [side[0] for side in simulated.simulate(design, 0)]
    a, b = (simulated.collect(design, t, method=m) for m, t in enumerate(tests))
    x, y = (simulated.values_of(test)["auroc"] for test in tests)

    result = ecm.compare(a, b, metric="auroc")
    assert result.difference.over == "episodes"
    assert_allclose(result.p_value, stats.ttest_rel(x, y).pvalue)
    assert "for new classes: no interval, as the value is of whole" in words(result)
    assert ecm.compare(a, b, metric="loss").difference.over == "samples"
    table = ecm.table([a, b], rows="method", metric=["loss", "auroc"])
    assert_allclose(table.cells["p_adjusted"].dropna().iloc[-1], result.p_value)
    assert "6 counted queries an episode" in words(table)
    assert "samples for the mean loss, or over episodes for the mean auroc" in words(
        table
    )
    for over in "samples", "classes":
        with pytest.raises(ValueError, match="ignored queries are not kept"):
            a.estimate("auroc", over=over)
        with pytest.raises(ValueError, match="ignored queries are not kept"):
            str(ecm.compare(a, b, metric="auroc", over=over))


def test_over_classes_it_has_few_degrees_of_freedom():
    at_95, at_80 = (
        of_samples(0).estimate("v", level, over="classes") for level in (0.95, 0.8)
    )
    expected = stats.t.ppf(0.975, 10 / 3) / stats.t.ppf(0.9, 10 / 3)
    assert_allclose(at_95.half_width / at_80.half_width, expected)


def fold(number, auroc, size=40, **metadata):
    agg = ecm.EpisodeAggregator(
        values={"auroc": "max"}, metadata={"fold": number, **metadata}
    )
    ids = 100 * number + np.arange(size)
    agg.add_episode(
        [0, 1], ids % 2, ids % 3 % 2, query_ids=ids, values={"auroc": auroc}
    )
    return agg


def test_one_value_for_each_fold_gets_students_interval_over_the_folds():
    x, y = [0.91, 0.85, 0.88, 0.95], [0.9, 0.81, 0.87, 0.9]
    a, b = (
        [fold(n, v, m=m) for n, v in enumerate(side)] for m, side in enumerate([x, y])
    )
    assert np.isnan(a[0].estimate("auroc").low)
    assert np.isnan(ecm.compare(a[0], b[0], metric="auroc").p_value)
    result = ecm.compare(a, b, metric="auroc")
    assert_is_scipys(result.difference, stats.ttest_rel(x, y))
    table = ecm.table(a + b, rows="m", across="fold", metric="auroc")
    expected = stats.ttest_1samp(x, 0).confidence_interval()
    assert_allclose(table.cells.loc[0, ["low", "high"]].tolist(), expected)
    for text in words(result), result.describe(), words(table):
        assert "these test sets only" in text
    with pytest.raises(ValueError, match="one number for a whole test set"):
        ecm.compare(a, b, metric="auroc", over="samples")

    stopped = ecm.compare(a, [fold(0, 0.9, size=30), *b[1:]], metric="auroc")
    assert np.isnan(stopped.p_value)
    assert "a cut cannot change this value" in words(stopped)


@pytest.mark.parametrize(
    ("mean", "half_width", "text"),
    [
        (1.6595, 0.1234, "1.66 ± 0.12"),
        (0.93117, 0.00412, "0.9312 ± 0.0041"),
        (0.5, 0.0996, "0.50 ± 0.10"),
        (1520.4, 37.2, "1520 ± 37"),
        (-0.0001, 0.08, "0.000 ± 0.080"),
        (1.23456e-4, np.nan, "0.0001235 (no interval"),
    ],
)
def test_a_plain_number_shows_two_digits_of_its_half_width(mean, half_width, text):
    assert str(ecm.Estimate(mean, half_width, 1, 9, in_percent=False)).startswith(text)


def test_every_text_gives_a_value_as_it_is(capsys):
    (a, x), (b, y) = valued(0, m="a"), valued(1, scale=2, m="b")
    means = [f"{each['loss'].mean():.2f}" for each in (x, y)]
    result, table = (
        ecm.compare(b, a, metric="loss"),
        ecm.table([a, b], rows="m", metric="loss"),
    )
    assert f"b is better than a: {means[0]} against {means[1]} loss" in words(result)
    assert table.cells["best"].tolist() == [True, False]
    assert "loss ↓" in words(table)
    assert result.episodes_for(gap=1.5) < result.episodes_for(gap=0.1)
    (
        a.save("a.npz"),
        b.save("b.npz"),
        a.report().to_html("a.html"),
        result.to_html("b.html"),
    )
    for command in (
        "estimate a.npz",
        "compare a.npz b.npz",
        "table a.npz b.npz --rows m",
    ):
        assert main([*command.split(), "--metric", "loss"]) == 0
    texts = [
        *(each.describe() for each in (result, table, a.report())),
        *(Path(name).read_text("utf-8") for name in ("a.html", "b.html")),
        *(table.to_latex(), words(a.report()), capsys.readouterr().out),
    ]
    assert all(re.search(rf"\b{means[0]}(?![\d%])", text) for text in texts)
    assert "points" not in result.describe() + result.plot().get_title()
    assert "%" not in table.plot("m").get_ylabel()
    assert_allclose(a.report().to_dict()["values"]["auroc"]["mean"], x["auroc"].mean())


def test_every_way_of_adding_keeps_the_values(torch):
    rng, sampler = (
        np.random.default_rng(0),
        ecm.EpisodeSampler(np.arange(60) % 6, way=3, queries=2, episodes=4),
    )
    [batch] = sampler.batches(4)
    auroc, loss = rng.random(4), rng.random((4, 6))
    runs = [ecm.EpisodeAggregator(values=DECLARED) for _ in range(3)]
    runs[0].add(batch, batch.gt, values={"auroc": auroc, "loss": loss})
    for n, episode in enumerate(sampler):
        runs[1].add(
            episode, episode.gt, values={"loss": loss[n].tolist(), "auroc": auroc[n]}
        )
        tensors = (
            torch.tensor(each[n], requires_grad=True)
            for each in (auroc, loss[..., None])
        )
        runs[2].add(
            episode, episode.gt, values=dict(zip(DECLARED, tensors, strict=True))
        )
    expected = pd.Series(
        loss.ravel(), [np.arange(4).repeat(6), batch.query_ids.ravel()]
    )
    loss[:] = 0  # the caller may reuse an array
    runs[0].save("run.npz")
    halves = [runs[0].select(np.arange(4) // 2 == n) for n in range(2)]
    for agg in (
        *runs,
        ecm.load("run.npz"),
        pickle.loads(pickle.dumps(runs[0])),
        sum(halves),
    ):
        assert agg == runs[0]
        found = agg.queries().set_index(["episode", "sample"])
        assert list(found) == ["true", "pred", "loss"]
        assert (found["loss"] == expected[found.index]).all()
        assert (found["true"] == found.index.get_level_values("sample") % 6).all()
        assert (agg.episodes()["auroc"] == auroc).all()


@pytest.mark.parametrize("episode", [None, "task"])
def test_a_table_of_predictions_names_the_values(episode):
    frame = pd.DataFrame(
        {
            "task": [1, 0, 1, 0],
            "y": [0, 1, 9, 0],
            "guess": [0, -1, 0, 0],
            "hit": [True, False, True, True],
        }
    ).assign(loss=[0.1, 0.2, np.nan, 0.4], id=list("abcd"))
    options = {
        "episode": episode,
        "true": "y",
        "pred": "guess",
        "sample": "id",
        "no_answer": -1,
    }
    options["values"] = {"loss": "min", "hit": "max"}
    found = ecm.from_predictions(frame, ignore_index=9, **options).queries()
    assert found.set_index("sample").sort_index().drop(
        columns="episode"
    ).values.tolist() == [
        [0, 0, 0.1, True],
        [1, -1, 0.2, False],
        [0, 0, 0.4, True],
    ]
    with pytest.raises(ValueError, match="holds nan"):
        ecm.from_predictions(frame, **options)
    with pytest.raises(ValueError, match="values='loss' is not among the columns"):
        ecm.from_predictions(frame.drop(columns="loss"), **options)


def test_an_ignored_query_or_episode_may_have_any_value():
    agg = ecm.EpisodeAggregator(ignore_index=9, values=DECLARED)
    values = {"auroc": [np.nan, 0.5], "loss": [[np.inf, 1], [np.nan, 2]]}
    agg.add_episodes([[0, 1]] * 2, [[9, 9], [9, 1]], [[0, 0]] * 2, values=values)
    assert agg.episodes()[["auroc", "loss"]].values.tolist() == [[0.5, 2]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (None, r"gives the values \[\], but the run declares \['auroc', 'loss'\]"),
        ({"auroc": 1, "loss": [1, 2], "time": 3}, "but the run declares"),
        ([0.9, [1, 2]], "must be a dict"),
        ({"auroc": np.nan, "loss": [1, 2]}, r"values\['auroc'\] holds nan"),
        ({"auroc": 1, "loss": [1, -np.inf]}, r"values\['loss'\] holds -inf"),
        ({"auroc": None, "loss": [1, 2]}, "missing"),
        ({"auroc": "0.9", "loss": [1, 2]}, "holds strings"),
        ({"auroc": 1, "loss": [1, 2, 3]}, r"shape \(3,\).*one number for each query"),
        (
            {"auroc": 1, "loss": 1.5},
            "for an episode here, but was a number for each query",
        ),
        (
            {"auroc": [1, 1], "loss": [1, 2]},
            "for each query here, but was a number for an",
        ),
        ({"auroc": 1, "loss": [True, False]}, "a boolean for each query here"),
        (
            {"auroc": 1, "loss": pd.Series([1, 2], [1, 0])},
            "same index in different orders",
        ),
    ],
)
def test_a_bad_value_is_refused_and_changes_nothing(values, message):
    agg, gt = valued(0)[0], pd.Series([0, 1])
    with pytest.raises((TypeError, ValueError), match=message):
        agg.add_episode([0, 99], gt, [0, 0], values=values)
    assert agg == valued(0)[0]


def test_what_else_is_refused():
    agg, plain = ecm.EpisodeAggregator(values={"v": "max"}), ecm.EpisodeAggregator()
    other = fixed(np.arange(9.0), direction="max")
    for call, message in [
        (lambda: agg.add_queries([0, 1], [0, 1], values={"v": 1}), "is no episode"),
        (
            lambda: agg.add_episodes(
                [[0, 1]] * 3, [0, 1], [[0, 1]] * 3, values={"v": [1, 2]}
            ),
            "each of the 3 episodes",
        ),
        (lambda: plain.add_queries([0], [0], values={"v": [1]}), r"declares \[\]"),
        (lambda: ecm.merge([agg, plain]), "disagree on values"),
        (
            lambda: ecm.merge([other, fixed(np.arange(9) > 3, direction="max")]),
            "a boolean",
        ),
        (
            lambda: ecm.compare(other, fixed(np.arange(9.0)), metric="v"),
            "which way is better",
        ),
        (lambda: ecm.compare(other, valued(0)[0], metric="v"), "only some of the runs"),
        (lambda: other.estimate("w"), "weighted_recall, v, not 'w'"),
        (agg.queries, "keeps nothing of its queries"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert np.isnan(agg.metrics()["v"])
    assert np.isnan(agg.estimate("v").mean)


@pytest.mark.parametrize(
    "values",
    [
        *(
            {name: "max"}
            for name in ["macro_f1", "accuracy", "way", "pred", "a[b]", "", 3]
        ),
        {"loss": "lower"},
        ["loss"],
    ],
)
def test_a_bad_declaration_is_refused(values):
    with pytest.raises((TypeError, ValueError), match="value"):
        ecm.EpisodeAggregator(values=values)


@pytest.mark.parametrize("name", ["count", "position", "query_ids", "<b>$a_1 & b/c"])
def test_any_other_name_will_do_and_stays_text(name):
    agg = ecm.EpisodeAggregator(values={name: "min"}, metadata={"m": 0})
    agg.add_episodes(
        [[0, 1]] * 2, [0, 1], [[0, 0]] * 2, values={name: [[1, 2], [3, 5]]}
    )
    agg.save("run.npz")
    assert ecm.load("run.npz").metrics()[name] == 2.75
    table = ecm.table([agg], rows="m", metric=[name, "accuracy"])
    assert (
        "<b>$"
        not in agg.report()._repr_html_() + table._repr_html_() + table.to_latex()
    )


def test_a_run_keeps_numbers_for_a_limited_count_of_queries(monkeypatch):
    for module in limits, store:
        monkeypatch.setattr(module, "MAX_KEPT_QUERIES", 5)
    agg, episode = ecm.EpisodeAggregator(values={"v": "max"}), ([0, 1], [0, 1], [0, 1])
    for number in 0, 1:
        agg.add_episode(*episode, episode_id=number, values={"v": [1, 2]})
    with pytest.raises(ValueError, match="at most 5 queries, not 6"):
        agg.add_episode(*episode, values={"v": [1, 2]})
    with pytest.raises(ValueError, match="at most 5 queries, not 8"):
        ecm.merge([agg, agg])
    assert agg.num_episodes == 2
