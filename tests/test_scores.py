"""Runs that keep their scores: top-k, losses, calibration and suspect samples."""

import json
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, words
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import log_softmax, softmax
from sklearn import metrics as sk

import episodic_cm as ecm
from episodic_cm.cli import main

LOSSES = "log_loss", "brier_score"
METRICS = "top2_accuracy", *LOSSES, "calibration_error"


def simulated(seed, shape=(400,), way=7, skill=1.5, sharpness=1):
    """Return labels, and logits that are calibrated at a sharpness of 1."""
    gt = np.random.default_rng(0).integers(way, size=shape)
    noise = np.random.default_rng(seed + 1).normal(size=(*shape, way))
    return gt, sharpness * skill * (noise + skill * np.eye(way)[gt])


def fixed(gt, pred, scores="logits", has_ids=True, options=None, **metadata):
    agg = ecm.EpisodeAggregator(
        pred.shape[1], scores=scores, metadata=metadata, **options or {}
    )
    agg.add_queries(gt, pred, query_ids=range(len(gt)) if has_ids else None)
    return agg


def episodic(gt, pred, **metadata):
    count, _, way = pred.shape
    classes = np.random.default_rng(0).random((count, 12)).argsort()[:, :way]
    agg = ecm.EpisodeAggregator(scores="logits", metadata=metadata)
    agg.add_episodes(classes, gt, pred)
    return agg


def in_order(agg):
    return agg.queries().set_index("sample").sort_index()


def plain_bins(gt, p):
    """Return the misses of each of the 15 bins that has queries."""
    confidence, right = p.max(axis=-1), p.argmax(axis=-1) == gt
    masks = ((n / 15 < confidence) & (confidence <= (n + 1) / 15) for n in range(15))
    return [(right - confidence)[mask] for mask in masks if mask.any()]


@pytest.mark.parametrize("scores", ["logits", "log-probabilities", "probabilities"])
def test_the_metrics_are_scikit_learns(scores):
    gt, logits = simulated(0, sharpness=2)
    p = softmax(logits, axis=1)
    pred = {"logits": logits, "probabilities": 1.015 * p}.get(scores, np.log(p))
    agg = fixed(gt, pred, "probabilities" if scores == "probabilities" else "logits")
    expected = {
        "log_loss": sk.log_loss(gt, p),
        "brier_score": 7 * sk.brier_score_loss(np.eye(7)[gt].ravel(), p.ravel()),
        "calibration_error": sum(abs(each.sum()) for each in plain_bins(gt, p)) / 400,
        "top5_accuracy": sk.top_k_accuracy_score(gt, p, k=5),
    }
    assert_allclose(
        [agg.metrics()[key] for key in expected], list(expected.values()), 1e-6
    )
    for k in 1, 2, 6:
        assert_allclose(
            agg.estimate(f"top{k}_accuracy").mean, sk.top_k_accuracy_score(gt, p, k=k)
        )
    kept = in_order(agg)
    assert list(kept) == [
        "episode",
        "true",
        "pred",
        "p_pred",
        "p_true",
        "rank",
        *LOSSES,
    ]
    assert_allclose(
        kept[["p_pred", "p_true"]], np.c_[p.max(1), p[range(400), gt]], 1e-5
    )


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("size", [1, 3000])
def test_the_log_loss_is_torchs_at_any_precision_and_size(torch, dtype, size):
    gt, logits = map(torch.tensor, simulated(0, sharpness=size))
    logits = logits.to(getattr(torch, dtype))
    expected = torch.nn.functional.cross_entropy(logits.double(), gt, reduction="none")
    assert_allclose(
        in_order(fixed(gt, logits))["log_loss"], expected, rtol=1e-5, atol=1e-7
    )


def test_the_calibration_error_is_torchmetrics(torch):
    functional = pytest.importorskip("torchmetrics.functional.classification")
    gt, logits = map(torch.tensor, simulated(0, (3000,), sharpness=1.5))
    expected = functional.multiclass_calibration_error(
        logits.softmax(1), gt, 7, n_bins=15
    )
    assert_allclose(
        fixed(gt, logits).metrics()["calibration_error"], expected, rtol=1e-4
    )


@pytest.mark.parametrize("seed", range(6))
def test_untidy_episodes_follow_a_plain_loop(seed):
    """Ways and sizes vary, and scores tie, are masked, name no class or are ignored."""
    rng, kind = np.random.default_rng(seed), ["logits", "probabilities"][seed % 2]
    agg = ecm.EpisodeAggregator(scores=kind, no_answer=-1, ignore_index=99)
    expected = []
    for number in range(40):
        way, size = rng.integers(1 if number else 4, 6), rng.integers(9, 15)
        gt, logits = (
            rng.integers(way, size=size),
            rng.integers(-2, 1, (size, way)) * 1.0,
        )
        logits[rng.random(logits.shape) < 0.3] = -np.inf
        gt[1:][rng.random(size - 1) < 0.1] = 99
        pred = logits.copy()
        for place, (true, row) in enumerate(zip(gt, logits, strict=True)):
            is_none = np.isneginf(row).all()
            p = np.zeros(way) if is_none else softmax(row)
            if kind == "probabilities" and not is_none:
                pred[place] = p
            if true == 99:
                pred[place] = np.nan
                continue
            rank = 1 + sorted(range(way), key=lambda c, row=row: -row[c]).index(true)
            rank = way + 1 if pred[place, true] == -np.inf else rank
            loss, brier = (
                -np.log(p[true] or 2.0**-52),
                np.sum((p - np.eye(way)[true]) ** 2),
            )
            expected.append(
                [
                    100 * number + place,
                    p.max(),
                    p[true],
                    rank,
                    loss,
                    brier,
                    rank <= min(way, 3),
                ]
            )
        agg.add_episode(
            rng.permutation(9)[:way], gt, pred, query_ids=100 * number + np.arange(size)
        )
    expected, kept = pd.DataFrame(expected).set_index(0), in_order(agg)
    assert_allclose(
        kept[["p_pred", "p_true", "rank", *LOSSES]], expected.iloc[:, :5], atol=1e-5
    )
    assert_array_equal(kept["rank"] == 1, kept["true"] == kept["pred"])
    means = expected.groupby(expected.index // 100).mean().mean()
    found = [agg.estimate(key).mean for key in (*LOSSES, "top3_accuracy")]
    assert_allclose(found, means[[4, 5, 6]], rtol=1e-6)
    assert "top5_accuracy" not in agg.metrics()


def test_probabilities_of_0_and_1_and_on_the_edges_of_bins():
    p = np.array([[1, 0], [1, 0], [0.6, 0.4], [0.8, 0.2], [0.55, 0.45]], np.float32)
    agg = fixed([0, 1, 0, 1, 1], p, "probabilities")
    assert_allclose(in_order(agg)["log_loss"][:2], [0, 52 * np.log(2)])
    assert_allclose(in_order(agg)["brier_score"][:2], [0, 2])
    # 0.6 shares the bin (8/15, 9/15] with 0.55.
    assert_allclose(agg.metrics()["calibration_error"], (1 + 0.15 + 0.8) / 5, rtol=1e-6)


def test_extreme_logits_stay_finite_and_small_losses_keep_their_digits():
    logits = np.array([[3e38, -3e38], [3e38, -3e38], [0, -15]], np.float32)
    kept = in_order(fixed([0, 1, 0], logits))
    assert kept["rank"].tolist() == [1, 2, 1]
    assert 3e38 < kept["log_loss"][1] < np.inf
    assert_allclose(
        kept.loc[2, list(LOSSES)], [np.exp(-15), 2 * np.exp(-30)], rtol=1e-5
    )


@pytest.mark.parametrize("declared", [{}, {"class_ids": list("abc")}])
def test_a_table_of_scores_goes_by_its_columns(declared):
    agg = ecm.EpisodeAggregator(scores="probabilities", **declared)
    table = pd.DataFrame({"c": [0.5, 0.1], "a": [0.3, 0.7], "b": [0.2, 0.2]})
    agg.add_queries(["b", "a"], table, query_ids=[0, 1])
    assert_allclose(in_order(agg)[["p_true", "rank"]], [[0.2, 3], [0.7, 1]], rtol=1e-6)


def test_many_queries_at_once_give_what_batches_give():
    gt, logits = simulated(0, (45_000,), way=4)
    parts = ecm.EpisodeAggregator(4, scores="logits")
    for rows in np.array_split(np.arange(45_000)[::-1], 7):
        parts.add_queries(gt[rows], logits[rows])
    whole = fixed(gt, logits, has_ids=False)
    assert whole == parts
    assert_array_equal(whole.matrix, sk.confusion_matrix(gt, logits.argmax(1)))


def losses_of(gt, logits):
    return -np.take_along_axis(log_softmax(logits, axis=-1), gt[..., None], -1)[..., 0]


def on_the_log_scale(values):
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return np.mean(values) * np.exp(np.array([-half, half]) / np.mean(values))


def test_a_loss_has_students_interval_on_the_log_scale_and_scipys_test():
    data = [simulated(n, (60, 20), 5, skill) for n, skill in enumerate([1.5, 1.4, 1.6])]
    runs, means = (
        [episodic(*each) for each in data],
        [losses_of(*e).mean(1) for e in data],
    )
    estimate = runs[0].estimate("log_loss")
    assert_allclose(
        [estimate.low, estimate.high], on_the_log_scale(means[0]), rtol=1e-6
    )
    assert "%," not in str(estimate)
    result = ecm.compare(*runs[:2], metric="log_loss")
    assert_allclose(result.p_value, stats.ttest_rel(*means[:2]).pvalue, rtol=1e-4)

    data = [simulated(n, skill=1 + n / 5) for n in range(3)]
    seeds = [
        fixed(*each, has_ids=False, m=0, k=0, seed=n) for n, each in enumerate(data)
    ]
    table = ecm.table(
        seeds, rows="m", columns="k", across="seed", average="k", metric="log_loss"
    )
    expected = on_the_log_scale([losses_of(*each).mean() for each in data])
    assert_allclose(table.cells[["low", "high"]], [expected] * 2, rtol=1e-6)
    assert "Student's t interval on the log scale" in table.describe()


def plain_calibration(gt, logits, effect=1):
    """Return each query's part of the calibration error, and the error's bias."""
    bins = plain_bins(gt, softmax(logits, axis=-1))
    errors = [np.sqrt(effect * np.sum(each**2)) for each in bins]
    noise = [e for each, e in zip(bins, errors, strict=True) if abs(each.sum()) < 3 * e]
    return np.concatenate([np.sign(e.sum()) * e for e in bins]), 0.8 * sum(
        noise
    ) / gt.size


def test_the_calibration_error_allows_for_its_bias():
    data = [simulated(n, sharpness=1.4) for n in range(2)]
    (x, bias), (y, other_bias) = (plain_calibration(*each, 400 / 399) for each in data)
    a, b = (fixed(*each, has_ids=False) for each in data)
    estimate = a.estimate("calibration_error")
    half = stats.t.ppf(0.975, 399) * np.sqrt(stats.sem(x) ** 2 + bias**2 / 2)
    assert_allclose(
        [estimate.low, estimate.high], [max(x.mean() - half, 0), x.mean() + half], 1e-5
    )
    result = ecm.compare(a, b, metric="calibration_error")
    variance = stats.sem(x) ** 2 + stats.sem(y) ** 2 + (bias**2 + other_bias**2) / 2
    assert_allclose(result.difference.half_width, 1.963 * np.sqrt(variance), rtol=1e-3)
    assert "Guo et al. (2017)" in result.describe()
    assert "Guo et al. (2017), in 15 bins" in a.report().describe()


def test_answers_that_go_together_enlarge_the_bias():
    gt, logits = simulated(0)
    once = fixed(gt, logits).estimate("calibration_error")
    copied = fixed(
        gt.repeat(5), logits.repeat(5, 0), options={"subjects": np.arange(2000) // 5}
    )
    assert_allclose(
        copied.estimate("calibration_error").half_width, once.half_width, rtol=0.1
    )


@pytest.mark.parametrize("layout", [{"across": "k"}, {"columns": "k", "average": "k"}])
def test_the_bias_does_not_average_out(layout):
    data = [simulated(n) for n in range(8)]
    runs = [
        fixed(
            *each,
            has_ids=False,
            options={"class_names": {0: f"of {n}" if "average" in layout else "a"}},
            m=0,
            k=n,
        )
        for n, each in enumerate(data)
    ]
    cell = ecm.table(runs, rows="m", metric="calibration_error", **layout).cells.iloc[
        -1
    ]
    bias = np.mean([plain_calibration(*each)[1] for each in data])
    assert cell["high"] - cell["mean"] > 1.96 * bias / 2**0.5
    assert cell["low"] == 0  # which is the truth


@pytest.mark.parametrize("metric", [*LOSSES, "calibration_error"])
def test_few_errors_give_no_interval_and_no_test(metric):
    def with_errors(wrong, tries=1, **options):
        ids, agg = (
            np.tile(np.arange(100), tries),
            ecm.EpisodeAggregator(2, scores="logits"),
        )
        logits = np.eye(2)[(ids % 2) ^ np.isin(ids, wrong)] * (2 + ids[:, None] / 50)
        agg.add_queries(
            ids % 2, logits, query_ids=ids if tries > 1 or options else None
        )
        return agg

    assert "needs 10 wrong answers, and there are 9" in str(
        with_errors(range(9)).estimate(metric)
    )
    assert np.isnan(with_errors(range(9), tries=3).estimate(metric).low)
    assert not np.isnan(with_errors(range(10)).estimate(metric).low)
    a, same, other = (
        with_errors(w, ids=True) for w in (range(6), range(3, 9), range(4, 10))
    )
    assert "there are 9" in words(ecm.compare(a, same, metric=metric))
    assert not np.isnan(ecm.compare(a, other, metric=metric).p_value)


def test_top_1_is_the_accuracy_with_its_interval_and_test():
    for make, shape in (fixed, (400,)), (episodic, (60, 20)):
        a, b = (make(*simulated(n, shape, 5, skill=3)) for n in range(2))
        texts = [
            (str(a.estimate(key)), str(ecm.compare(a, b, metric=key).difference))
            for key in ("top1_accuracy", "episode_accuracy")
        ]
        assert texts[0] == texts[1]


@pytest.mark.parametrize(
    ("scores", "pred", "message"),
    [
        ("logits", [0, 1], "must have a row of scores"),
        ("logits", [[0], [1]], "must have a row of scores"),
        ("logits", [[np.inf, 0], [0, 2]], "inf, which is no logit"),
        ("logits", [[np.nan, 0], [0, 2]], "NaN"),
        ("logits", [[-np.inf] * 2, [0, 2]], "no class wins"),
        (
            "probabilities",
            [[1.2, -0.2], [0, 1]],
            "negative score -0.2.*scores='logits'",
        ),
        ("probabilities", [[1, -np.inf], [0, 1]], "negative score -inf"),
        ("probabilities", [[0.5, 0.47], [0, 1]], "a row that sums to 0.97"),
        ("probabilities", [[80, 20], [0, 100]], "sums to 100.*divide"),
        ("probabilities", [[0, 0], [0, 1]], "sums to 0"),
    ],
)
def test_other_scores_than_the_declared_are_refused(scores, pred, message):
    first = [[0.51, 0.51], [0, 1]] if scores == "probabilities" else [[2, 0], [0, 1]]
    agg, same = (
        fixed([0, 1], np.array(first), scores, has_ids=False) for _ in range(2)
    )
    with pytest.raises(ValueError, match=message):
        agg.add_queries([0, 1], pred)
    assert agg == same


def test_probabilities_are_refused_as_the_first_logits_only():
    agg, p = ecm.EpisodeAggregator(scores="logits"), [[0.7, 0.3], [0.4, 0.6]]
    with pytest.raises(ValueError, match="softmax would be taken twice"):
        agg.add_episode([0, 1], [0, 1], p)
    agg.add_episode([0, 1], [0], p[:1])
    agg.add_episode([0, 1], [0, 1], p)
    assert agg.num_episodes == 2


def test_what_else_is_refused():
    gt, logits = simulated(0)
    agg, plain = fixed(gt, logits), fixed(gt, logits, None)
    frame = pd.DataFrame({"y": [0], "p": [0]})
    for call, message in [
        (lambda: ecm.EpisodeAggregator(scores="softmax"), "scores must be"),
        (lambda: ecm.EpisodeAggregator(values={"top3_accuracy": "max"}), "our metrics"),
        (lambda: ecm.EpisodeAggregator(values={"rank": "min"}), "is a column"),
        (lambda: agg.estimate("top7_accuracy"), "all are in the top 7"),
        (lambda: agg.estimate("top0_accuracy"), "top2_accuracy and so on"),
        (lambda: ecm.compare(agg, plain, metric="log_loss"), "it needs scores"),
        (plain.plot_calibration, "it needs scores"),
        (ecm.EpisodeAggregator(scores="logits").plot_calibration, "no queries yet"),
        (lambda: ecm.merge([agg, plain]), "disagree on scores"),
        (
            lambda: ecm.from_predictions(
                frame, episode=None, true="y", pred="p", scores="logits"
            ),
            "takes no scores=",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert plain.metrics().items() <= agg.metrics().items()
    assert np.isnan(ecm.EpisodeAggregator(scores="logits").metrics()["log_loss"])


@pytest.mark.parametrize("way", [5, 300])
def test_scores_are_saved_and_merged_in_20_bytes_a_query(way):
    gt, logits = simulated(0, (2000,), way)
    logits = np.asfortranarray(logits, np.float32)
    agg = fixed(gt, logits)
    agg.save("run.npz"), fixed(gt, logits, None).save("plain.npz")
    assert Path("run.npz").stat().st_size - Path("plain.npz").stat().st_size < 20 * 2000
    rest = ecm.EpisodeAggregator(way, scores="logits")
    rest.add_queries(gt[900:], logits[900:], query_ids=range(900, 2000))
    merged = fixed(gt[:900], logits[:900]) + rest
    assert agg == merged == ecm.load("run.npz") == pickle.loads(pickle.dumps(agg))


def test_with_scores_the_least_probable_labels_come_first(capsys):
    gt, logits = simulated(0, skill=2.5)
    gt[:8] = (gt[:8] + 1) % 7
    agg, p = fixed(gt, logits), softmax(logits, axis=1)
    samples, expected = agg.per_sample(), p[range(400), gt]
    assert samples.index.tolist() == expected.argsort().tolist()
    assert_allclose(samples["p_true"], np.sort(expected), rtol=1e-5)
    assert set(samples.index[:5]) < set(range(8))
    wrong = agg.mistakes()
    both = np.c_[p.max(1), expected][wrong["sample"]]
    assert_allclose(wrong[["p_pred", "p_true"]], both, rtol=1e-5)

    first = samples.index[:5].tolist()
    assert [row["id"] for row in agg.report().to_dict()["suspect_samples"]] == first
    shown = []
    axes = agg.plot_samples(lambda sample: shown.append(sample) or "text", 5)
    assert shown == first
    agg.save("run.npz"), agg.report().to_html("page.html", show=str)
    assert main(["samples", "run.npz"]) == 0
    page = Path("page.html").read_text("utf-8")
    title = axes.flat[0].figure.get_suptitle()
    for text in words(agg.report()), page, capsys.readouterr().out, title:
        assert "Most suspect samples" in text


def test_the_report_and_every_call_take_the_new_metrics(capsys):
    runs = [episodic(*simulated(n, (60, 20), 6, 1 + n), m=n) for n in range(2)]
    found, text = runs[0].metrics(), str(runs[0].report())
    [line] = [line for line in text.splitlines() if line.startswith("  Scores")]
    assert f"log loss {found['log_loss']:.3g}" in line
    assert f"top-5 {found['top5_accuracy']:.2%}" in line
    assert f"mean p_pred {runs[0].queries()['p_pred'].mean():.2%}" in words(text)
    assert len(text.splitlines()) <= 32
    cells = ecm.table(runs, rows="m", metric=METRICS[:3]).cells
    assert cells["best"].tolist() == [False] * 3 + [True] * 3
    runs[0].save("run.npz")
    assert main(["estimate", "run.npz", "--metric", *METRICS]) == 0
    assert capsys.readouterr().out.count("CI over 60 episodes") == 4


@pytest.mark.parametrize("options", [{"width": 3.3}, {"width": 6.8}, {}, {"ax": True}])
def test_the_reliability_diagram(options):
    gt, logits = simulated(0, sharpness=2)
    agg, p = fixed(gt, logits), softmax(logits, axis=1)
    options = {"ax": plt.subplots(1, 2)[1][1]} if "ax" in options else options
    ax = agg.plot_calibration(**options)
    frame = pd.DataFrame({"p": p.max(1), "right": p.argmax(1) == gt})
    bins = frame.groupby(np.ceil(15 * frame["p"]))
    assert_allclose(ax.lines[0].get_xydata(), bins.mean(), atol=1e-6)
    assert [int(text.get_text()) for text in ax.texts] == bins.size().tolist()
    assert_allclose([bar.get_height() for bar in ax.patches], bins.size() / 400)
    assert f"ECE: {agg.metrics()['calibration_error']:.2%}" in ax.get_title()
    assert ax is options.get("ax", ax)
    assert ax.figure.get_figwidth() == options.get("width", ax.figure.get_figwidth())


def test_omniglots_scores_give_its_answers():
    options = {"way": 20, "with_ids": True}
    plain, scored = (
        next(ecm.datasets.omniglot_episodes(with_scores=on, **options))
        for on in (False, True)
    )
    assert_array_equal(scored[2].argmax(axis=1), plain[2])
    assert scored[2].max() < 0


def stored_run():
    agg = ecm.EpisodeAggregator(
        scores="probabilities", values={"auroc": "max", "hit": "max"}
    )
    agg.add_episode(
        [7, 3],
        [0, 1],
        [[1, 0], [0.75, 0.25]],
        values={"auroc": 0.5, "hit": [True, False]},
    )
    return agg


def test_a_run_file_of_version_5_opens():
    stored = ecm.load(ROOT / "tests/data/run_v5.npz")
    assert stored.episodes()[["auroc", "hit"]].values.tolist() == [[0.5, 0.5]]
    expected = [
        [0, 7, 7, 1, 1, 1, 0, 0, 1],
        [0, 3, 7, 0.75, 0.25, 2, np.log(4), 1.125, 0],
    ]
    assert_allclose(stored.queries().astype(float), expected, rtol=1e-6)
    assert stored.metrics() == pytest.approx(stored_run().metrics(), nan_ok=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"kind": "folds"}}, "no kind 'folds'"),
        ({"header": {"kind": "test set"}}, "a test set is not one episode"),
        ({"header": {"scores": "softmax"}}, "scores must be"),
        ({"header": {"values": {"loss": "min"}}}, "loss"),
        (
            {
                "header": {
                    "columns": [{"name": "true", "table": "queries", "is_float": True}]
                }
            },
            "no run has",
        ),
        ({"column_2": np.array([1.5, 0.5])}, "p_pred is out of range"),
        ({"column_2": np.array([np.nan, 0.5])}, "not a list of floats"),
        ({"column_2": np.array([0.5])}, "differ in length"),
        ({"column_4": np.array([np.inf])}, "holds inf"),
        ({"column_5": np.array([2, 0])}, "neither floats nor booleans"),
    ],
)
def test_a_file_whose_columns_are_damaged_is_refused(changes, message):
    stored_run().save("run.npz")
    with np.load("run.npz") as file:
        arrays = dict(file)
    header = json.loads(arrays["header"].tobytes()) | changes.get("header", {})
    header = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez("run.npz", **arrays | changes | {"header": header})
    with pytest.raises(ValueError, match=message):
        ecm.load("run.npz")
