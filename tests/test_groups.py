"""Metrics of one group of classes, and several metrics in one table."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from helpers import collect, global_labels, random_episodes, words
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics as sk

import episodic_cm as ecm
from episodic_cm.cli import main

GROUPS = ["base"] * 4 + ["novel"] * 2 + [None]
MEMBERS = {"base": [0, 1, 2, 3], "novel": [4, 5]}
SCORES = {
    "macro_precision": sk.precision_score,
    "macro_recall": sk.recall_score,
    "macro_f1": sk.f1_score,
    "macro_iou": sk.jaccard_score,
}
COLUMNS = {
    "Base": "accuracy[base]",
    "Novel": "accuracy[novel]",
    "HM": "harmonic_group_recall",
}


def labels(seed, skill=0.7, size=900):
    gt = np.random.default_rng(0).choice(
        7, size, p=[0.3, 0.2, 0.1, 0.1, 0.2, 0.05, 0.05]
    )
    rng = np.random.default_rng(seed)
    return gt, np.where(
        rng.random(size) < skill - gt / 20, gt, rng.integers(7, size=size)
    )


def fixed(gt, pred, groups=GROUPS, values=None, **metadata):
    declared = values and dict.fromkeys(values, "min")
    agg = ecm.EpisodeAggregator(
        7, class_groups=groups, metadata=metadata, values=declared
    )
    agg.add_queries(gt, pred, query_ids=range(len(gt)), values=values)
    return agg


@pytest.mark.parametrize("group", MEMBERS)
@pytest.mark.parametrize("key", SCORES)
def test_a_macro_score_of_a_group_is_scikit_learns_with_labels(key, group):
    def score(gt, pred):
        return SCORES[key](gt, pred, labels=MEMBERS[group], average="macro")

    episodes = random_episodes(0, 80, range(7), way=4)
    episodic = collect(episodes, num_classes=7, class_groups=GROUPS)
    assert_allclose(
        episodic.estimate(f"{key}[{group}]").mean, score(*global_labels(episodes))
    )
    gt, pred = labels(1)
    estimate = fixed(gt, pred).estimate(f"{key}[{group}]")
    assert_allclose(estimate.mean, score(gt, pred))
    resampled = np.random.default_rng(0).integers(900, size=(150, 900))
    spread = np.std([score(gt[rows], pred[rows]) for rows in resampled])
    assert 0.9 < estimate.half_width / (1.96 * spread) < 1.35


def test_the_accuracy_of_a_group_is_its_recall():
    (gt, x), (_, y) = labels(1), labels(2)
    episodic = collect(
        random_episodes(0, 80, range(7), way=4), num_classes=7, class_groups=GROUPS
    )
    for agg in fixed(gt, x), episodic:
        found, row = agg.estimate("accuracy[novel]"), agg.per_group().loc["novel"]
        assert_allclose(
            [found.mean, found.low, found.high],
            row[["recall", "recall_low", "recall_high"]],
        )
    own = np.isin(gt, MEMBERS["novel"])
    wins, losses = (np.sum(own & (a == gt) & (b != gt)) for a, b in ((x, y), (y, x)))
    result = ecm.compare(fixed(gt, x), fixed(gt, y), metric="accuracy[novel]")
    assert_allclose(result.p_value, stats.binomtest(wins, wins + losses).pvalue)
    assert "The accuracy of novel was" in result.describe()
    assert not any("[" in key for key in episodic.metrics())


def test_the_harmonic_mean_of_zero_shot_papers():
    def score(gt, pred):
        recalls = sk.recall_score(gt, pred, average=None)
        return stats.hmean([recalls[own].mean() for own in MEMBERS.values()])

    gt, pred = labels(1)
    agg, key = fixed(gt, pred), "harmonic_group_macro_recall"
    assert_allclose(
        [agg.metrics()[key], agg.to_matrix().metrics()[key]], score(gt, pred)
    )
    resampled = np.random.default_rng(0).integers(900, size=(150, 900))
    spread = np.std([score(gt[rows], pred[rows]) for rows in resampled])
    assert 0.9 < agg.estimate(key).half_width / (1.96 * spread) < 1.35


def test_the_rule_on_few_draws_looks_at_the_groups_classes():
    agg = fixed(*labels(1, size=150), groups=["large"] * 2 + ["small"] * 5)
    assert not np.isnan(agg.estimate("macro_f1[large]").low)
    assert "needs 25 samples" in str(agg.estimate("macro_f1[small]"))
    agg.metadata["m"] = "a"
    for group, has_none in ("large", False), ("small", True):
        table = words(ecm.table([agg], rows="m", metric=f"macro_f1[{group}]"))
        assert ("no ±: an average over classes needs 25" in table) == has_none


@pytest.mark.parametrize("key", ["accuracy", "macro_recall"])
def test_over_classes_a_group_has_few_degrees_of_freedom(key):
    episodes = random_episodes(0, 300, range(20), way=4)
    groups = ["one", "two", "two"] + ["rest"] * 17
    a, b = (
        collect(each, num_classes=20, class_groups=groups)
        for each in (episodes, episodes[:200])
    )
    assert "only one class" in str(a.estimate(f"{key}[one]", over="classes"))
    wide, narrow = (
        ecm.compare(
            a, b, metric=f"{key}[two]", over="classes", paired=False, confidence=level
        )
        for level in (0.95, 0.8)
    )
    ratio = wide.difference.half_width / narrow.difference.half_width
    assert_allclose(ratio, stats.t.ppf(0.975, 1) / stats.t.ppf(0.9, 1))


def test_each_run_keeps_its_own_split_into_groups():
    splits = [GROUPS, GROUPS[::-1], GROUPS[2:] + GROUPS[:2]]
    runs = [fixed(*labels(n), groups, m=0, seed=n) for n, groups in enumerate(splits)]
    for key in "accuracy[novel]", "harmonic_group_recall":
        expected = np.mean([run.estimate(key).mean for run in runs])
        assert_allclose(
            ecm.table(runs, rows="m", across="seed", metric=key).cells["mean"], expected
        )


def test_a_group_without_queries_is_a_dash_and_an_unknown_one_is_refused():
    gt, pred = labels(1)
    first = fixed(gt[gt < 4], pred[gt < 4], ["base"] * 4 + [None] * 3, m=0, session=0)
    runs = [first, fixed(gt, pred, m=0, session=1)]
    assert np.isnan(fixed(gt[gt < 4], pred[gt < 4]).estimate("macro_f1[novel]").mean)
    table = ecm.table(
        runs, rows="m", columns="session", average="session", metric=COLUMNS
    )
    assert table.cells["mean"].isna().tolist() == [n in (1, 2, 7, 8) for n in range(9)]
    assert table.to_markdown().splitlines()[2].count("–") == 4
    for agg, key, message in [
        (
            runs[1],
            "accuracy[nobel]",
            r"no group 'nobel'; the groups are \['base', 'novel'\]",
        ),
        (runs[1], "kappa[base]", "only accuracy, macro_precision, .* take a group"),
        (fixed(gt, pred, None), "accuracy[base]", "assign class_groups"),
    ]:
        with pytest.raises(ValueError, match=message):
            agg.estimate(key)


def study():
    runs = []
    for n, (m, data, seed) in enumerate(itertools.product(range(3), "xy", range(3))):
        gt, pred = labels(n, [0.7, 0.69, 0.5][m], size=400)
        loss = np.random.default_rng(n).gamma(2, [2, 1, 1][m], 400)
        runs.append(fixed(gt, pred, values={"loss": loss}, m=m, data=data, seed=seed))
    return runs


LAYOUT = {"rows": "m", "columns": "data", "across": "seed", "average": "data"}


@pytest.mark.parametrize(
    "metric", [COLUMNS | {"Loss": "loss"}, ["loss", "macro_f1[novel]"], ("kappa",)]
)
def test_each_metric_of_a_table_is_as_in_a_table_of_its_own(metric):
    runs = study()
    cells = ecm.table(runs, metric=metric, **LAYOUT).cells
    assert list(cells)[:4] == ["m", "data", "measure", "mean"]
    for measure in metric:
        key = metric[measure] if isinstance(metric, dict) else measure
        own = (
            cells[cells["measure"] == measure]
            .drop(columns="measure")
            .reset_index(drop=True)
        )
        pd.testing.assert_frame_equal(own, ecm.table(runs, metric=key, **LAYOUT).cells)


def test_the_text_of_a_table_of_several_metrics(capsys):
    runs = study()
    table = ecm.table(
        runs, metric={"HM": "harmonic_group_recall", "Loss": "loss"}, **LAYOUT
    )
    assert (
        "| m | x, HM | x, Loss ↓ | y, HM | y, Loss ↓ | Average, HM |"
        in table.to_markdown()
    )
    assert r"m & HM & Loss $\downarrow$ & HM" in table.to_latex()
    for text in words(table), table.describe():
        assert "recalls (HM) in percent, and the mean loss." in text
        assert "Protocol: 7 classes, 400 queries a run." in text
        assert "not significantly worse" in text
    losses = table.cells.query("measure == 'Loss'")
    digits = 1 - int(np.floor(np.log10((losses["high"] - losses["mean"]).min())))
    for mean, high in losses[["mean", "high"]].to_numpy():
        assert f"{mean:.{digits}f} ± {high - mean:.{digits}f}" in table.to_markdown()
        assert f"{mean:.1f} ± " in table.to_markdown(digits=1)
        assert f"{mean:.{digits}f} ± " in table.to_markdown(digits={"HM": 0})
    for mean in table.cells.query("measure == 'HM'")["mean"]:
        assert re.search(
            rf"[ *]{100 * mean:.0f} [±+]", table.to_markdown(digits={"HM": 0})
        )
    with pytest.raises(ValueError, match="must be 'HM' or 'Loss', not 'loss'"):
        table.to_latex(digits={"loss": 3})
    assert "Average, Loss)" in table.describe()  # without the heading's arrow

    for number, run in enumerate(runs[::3]):
        run.save(f"{number}.npz")
    files = [f"{number}.npz" for number in range(6)]
    options = ["--rows", "m", "data", "--metric", "loss", "accuracy[base]"]
    assert main(["table", *files, *options]) == 0
    assert "m data loss ↓ Accuracy of base" in words(capsys.readouterr().out)
    twins = ecm.table(runs[:1], rows="m", metric=["accuracy", "episode_accuracy"])
    assert words(twins).startswith("m accuracy episode_accuracy")


def test_a_figure_has_one_unit_on_an_axis():
    table = ecm.table(study(), metric=["accuracy[base]", "macro_f1", "loss"], **LAYOUT)
    axes = table.plot("m", panels="measure")
    assert [(words(ax.get_title()), ax.get_ylabel()) for ax in axes] == [
        ("Accuracy of base", "Value (%)"),
        ("Macro F1", ""),
        ("loss ↓", "Value"),
    ]
    expected = table.cells.query("measure == 'loss' and data == 'x'")["mean"]
    assert_allclose(axes[2].lines[0].get_ydata(), expected)
    for options in {"x": "m"}, {"x": "measure", "panels": "data"}:
        with pytest.raises(ValueError, match="panels='measure'"):
            table.plot(**options)
    ax = ecm.table(study(), metric=COLUMNS, **LAYOUT).plot("measure")
    assert [label.get_text() for label in ax.get_xticklabels()] == list(COLUMNS)


def test_p_adjusted_is_the_p_value_that_decided():
    runs = [fixed(*labels(n, skill), m=n) for n, skill in enumerate([0.7, 0.67, 0.5])]
    cells = ecm.table(runs, rows="m").cells
    close, far = (ecm.compare(runs[0], other).p_value for other in runs[1:])
    assert_allclose(cells["p_adjusted"], [np.nan, close, 2 * far])
    assert np.isnan(ecm.table(runs[:1], rows="m").cells["p_adjusted"]).all()
    # The top cell is on top by its few easy samples, and loses its bold.
    gt, right = np.arange(400) % 2, np.arange(400) % 10 > 0
    early, whole = (
        fixed(gt[:200], (gt ^ ~right)[:200], m=0),
        fixed(gt, gt ^ (np.arange(400) > 300), m=1),
    )
    cells = ecm.table([early, whole], rows="m").cells
    assert cells["best"].tolist() == [False, True]
    assert_allclose(cells["p_adjusted"], 2 * 0.5**20)


def test_the_caption_names_the_protocol_as_far_as_all_cells_agree():
    def caption(*settings):
        runs = [
            collect(
                random_episodes(0, 9, way=way, queries=queries),
                metadata={"m": 0, "k": k, "shot": shot},
            )
            for k, (way, shot, queries) in enumerate(settings)
        ]
        return words(ecm.table(runs, rows="m", columns="k"))

    assert "Protocol: 5-way 1-shot, 75 queries an episode." in caption(
        (5, 1, 75), (5, 1, 75)
    )
    assert "Protocol: 5-way, 75 queries an episode." in caption((5, 1, 75), (5, 5, 75))
    assert "Protocol: 1-shot." in caption((5, 1, 75), (4, 1, 60))
    assert "Protocol" not in caption((5, 1, 75), (4, 5, 60))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": []}, "one key or more"),
        ({"metric": {"A": 3}}, "metric must be one of"),
        ({"metric": ["kappa", "kappa"]}, "none twice"),
        ({"metric": ["kappa"], "columns": "measure"}, "take the key 'measure'"),
        ({"metric": ["kappa"], "compete": "measure"}, "compete= takes"),
        ({"columns": "p_adjusted"}, "is a column of Table.cells"),
    ],
)
def test_what_a_table_refuses(options, message):
    with pytest.raises(ValueError, match=message):
        ecm.table(
            [fixed(*labels(0), m=0, measure=0, p_adjusted=0)], rows="m", **options
        )
