"""Models that may give no answer."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, collect, sampled_episodes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import episodic_cm as ecm
from episodic_cm.cli import main

ANSWERED = sampled_episodes(0, 80)
rng = np.random.default_rng(0)
EPISODES = [
    (c, gt, np.where(rng.random(len(gt)) < 0.2, -1, pred), ids)
    for c, gt, pred, ids in ANSWERED
]
TRUE = np.concatenate([c[gt] for c, gt, _, _ in EPISODES])
PRED = np.concatenate([np.append(c, -1)[pred] for c, _, pred, _ in EPISODES])
MISSING = np.bincount(TRUE[PRED < 0])
AGG = collect(EPISODES, no_answer=-1, class_groups=dict.fromkeys(range(6), "all"))


def assert_counts(results):
    assert_array_equal(
        results.matrix, metrics.confusion_matrix(TRUE, PRED, labels=range(6))
    )
    assert_array_equal(results.class_counts, np.bincount(TRUE))
    assert_array_equal(results.per_class()["no_answer"], MISSING)


def test_rates_are_those_of_scikit_learn():
    assert_counts(AGG)
    found, table, options = AGG.metrics(), AGG.per_class(), {"labels": range(6)}
    rates = metrics.precision_recall_fscore_support(TRUE, PRED, average=None, **options)
    assert_allclose(table[["precision", "recall", "f1", "queries"]].T, rates)
    assert_allclose(
        table["iou"], metrics.jaccard_score(TRUE, PRED, average=None, **options)
    )
    for average in "macro", "weighted":
        expected = metrics.f1_score(TRUE, PRED, average=average, **options)
        assert_allclose(found[f"{average}_f1"], expected)
    assert_allclose(
        [found["accuracy"], found["no_answer_rate"]],
        [np.mean(TRUE == PRED), np.mean(PRED < 0)],
    )
    assert_allclose(AGG.normalized().diagonal(), table["recall"])
    assert AGG.per_group()["to_other_groups"].tolist() == [0]


def test_it_is_no_class():
    plain = collect(ANSWERED)
    assert AGG.class_ids == plain.class_ids
    assert AGG.report().to_dict()["protocol"] == plain.report().to_dict()["protocol"]
    assert_array_equal(AGG.exposure, plain.exposure)
    top = AGG.top_confusions(100)
    assert_array_equal(top["count"], AGG.matrix[top["true"], top["pred"]])
    assert top["count"].sum() == np.sum((TRUE != PRED) & (PRED >= 0))
    assert "no_answer_rate" not in plain.metrics()
    assert "no_answer" not in plain.per_class()


def test_it_compares_with_a_run_that_always_answered():
    plain = collect(ANSWERED, metadata={"m": "plain"})
    result = ecm.compare(AGG, plain)
    gains = [
        np.mean(a[2] == a[1]) - np.mean(b[2] == b[1])
        for a, b in zip(EPISODES, ANSWERED, strict=True)
    ]
    assert result.paired
    assert_allclose(result.difference.mean, np.mean(gains))
    assert_allclose(
        result.plot_matrix().collections[0].get_array()[:, -1],
        MISSING / np.bincount(TRUE),
    )
    runs = [collect(EPISODES, no_answer=-1, metadata={"m": "shy"}), plain]
    assert ecm.table(runs, rows="m", metric="no_answer_rate").cells[
        "best"
    ].tolist() == [False, True]


@pytest.mark.parametrize("no_answer", [-1, "?"])
@pytest.mark.parametrize("kind", [int, str])
def test_every_way_in(no_answer, kind):
    def ids(labels):
        return [no_answer if label < 0 else kind(label) for label in labels]

    local, by_id, batches, masks = (
        ecm.EpisodeAggregator(no_answer=no_answer, ignore_index=99) for _ in range(4)
    )
    rows = []
    for number, (c, gt, pred, _) in enumerate(EPISODES):
        labels = [no_answer if label < 0 else label for label in pred]
        true, said = ids(c[gt]), ids(np.append(c, -1)[pred])
        local.add_episode(ids(c), gt, labels)
        by_id.add_episode(ids(c), true, pd.Series(said), label_space="global")
        batches.add_episodes([ids(c)], [true], [said], label_space="global")
        padding = 40_000 * (number < 3)
        masks.add_episode(ids(c), [*gt, *[99] * padding], labels + [0] * padding)
        rows += [(number, ids(c), *pair) for pair in zip(true, said, strict=True)]
    assert local == by_id == batches == masks
    frame = pd.DataFrame(rows, columns=["n", "list", "y", "said"])
    columns = {"episode": "n", "true": "y", "pred": "said", "offered": "list"}
    first = local.select(np.arange(80) < 30)
    for results in (
        local,
        first + local.select(np.arange(80) >= 30),
        first.to_matrix() + local.select(np.arange(80) >= 30).to_matrix(),
        ecm.distributed.all_gather(local),
        ecm.from_predictions(frame, no_answer=no_answer, **columns),
        ecm.ConfusionMatrix.from_labels(ids(TRUE), ids(PRED), no_answer=no_answer),
    ):
        assert_counts(results)


@pytest.mark.parametrize("no_answer", [-1, 'a "b"] ids [\\'])
@pytest.mark.parametrize("path", ["log.txt", "log.csv", "log.tsv"])
def test_files_keep_it(no_answer, path):
    episode = [7, 3], [0, 0, 1, 1], [no_answer, 1, 1, no_answer]
    for episodes in [episode], []:
        agg = collect(
            episodes, no_answer=no_answer, class_names={3: "no answer", 7: "b"}
        )
        agg.save("run.npz")
        assert ecm.load("run.npz") == agg
        agg.save_log(path)
        assert (
            ecm.load_log(path)
            == agg.to_matrix()
            == pickle.loads(pickle.dumps(agg.to_matrix()))
        )
    AGG.save_log("log.txt")
    assert_array_equal(np.loadtxt("log.txt", int), AGG.matrix)


def test_names_in_another_order_take_it_along():
    agg = collect(
        [([0, 1], [0, 0, 1], [-1, -1, 1])], no_answer=-1, class_names=["a", "b"]
    )
    agg.save_log("log.csv")
    table = ecm.load_log("log.csv", class_names=["b", "a"]).per_class()
    assert table[["name", "no_answer"]].to_numpy().tolist() == [["b", 0], ["a", 2]]


def test_a_run_without_it_is_written_as_before():
    for name in "log_v1.txt", "log_v2.csv":
        ecm.load_log(ROOT / "tests/data" / name).save_log(name)
        assert Path(name).read_bytes() == (ROOT / "tests/data" / name).read_bytes()


def test_the_stored_formats_open():
    data = ROOT / "tests/data"
    run = ecm.load(data / "run_v3.npz")
    assert run.per_subject()[["queries", "errors"]].to_numpy().tolist() == [
        [2, 2],
        [1, 0],
        [0, 0],
    ]
    assert run.mistakes()["pred"].tolist() == [3, "?"]
    stored = pickle.loads((data / "matrix_v2.pickle").read_bytes())
    for cm in (
        stored,
        ecm.load_log(data / "log_v2.txt"),
        ecm.load_log(data / "log_v3.csv"),
    ):
        assert cm == run.to_matrix()
        assert (cm.matrix.tolist(), cm.class_counts.tolist()) == (
            [[1, 0], [1, 0]],
            [1, 2],
        )


def test_a_file_cannot_hold_it_undeclared():
    AGG.save("run.npz")
    with np.load("run.npz") as archive:
        arrays = dict(archive)
    for value in None, 3, 1.5:
        header = json.loads(arrays["header"].tobytes()) | {"no_answer": value}
        np.savez(
            "bad.npz",
            **arrays | {"header": np.frombuffer(json.dumps(header).encode(), "u1")},
        )
        with pytest.raises(ValueError, match="damaged"):
            ecm.load("bad.npz")


def test_every_reader_shows_it(capsys):
    wrong = AGG.mistakes(pred=-1)
    assert_array_equal(np.bincount(wrong["true"]), MISSING)
    assert not wrong["pred_support"].sum()
    assert (
        len(AGG.mistakes()) == AGG.per_sample()["errors"].sum() == np.sum(TRUE != PRED)
    )
    assert -1 not in AGG.per_sample()["taken_for"].tolist()
    assert AGG.plot_samples(str, 2, pred=-1)[0].get_xlabel().endswith("no answer")
    assert ">no answer<" in AGG.to_matrix()._repr_html_()
    for by, whole in (None, 1), ("pair", np.bincount(TRUE)), ("all", len(TRUE)):
        ax = AGG.plot(by)
        assert ax.get_xticklabels()[-1].get_text() == "no answer"
        assert_allclose(ax.collections[0].get_array()[:, -1], MISSING / whole)
    assert_allclose(AGG.plot(top=2).collections[0].get_array().sum(axis=1), 1)
    assert AGG.plot_interactive("pair").data[0].x[-1] == "no answer"

    collect([([0, 1], [0, 1], [-1, -1], {"query_ids": [5, 6]})], no_answer=-1).save(
        "a.npz"
    )
    for command in "report a.npz", "samples a.npz":
        assert main(command.split()) == 0
        printed = capsys.readouterr().out
        assert "no answer" in printed
        assert "below chance" not in printed


def test_a_value_that_is_a_class_or_a_label_is_refused():
    for attempt in (
        lambda: ecm.EpisodeAggregator(3, no_answer=2),
        lambda: collect([([5, 9], [0], [0])], no_answer=9),
        lambda: collect([([5, 9], [0], [0])], no_answer=1),
        lambda: collect([([-1, 9], [0], [0])]) + ecm.EpisodeAggregator(no_answer=-1),
        lambda: ecm.ConfusionMatrix.from_labels(["a", "?"], ["a", "?"], no_answer="?"),
    ):
        with pytest.raises(ValueError, match="is also a"):
            attempt()
    with pytest.raises(ValueError, match="disagree on no_answer"):
        ecm.merge(ecm.EpisodeAggregator(no_answer=value) for value in (-1, "?"))
    with pytest.raises(ValueError, match="pred holds 2"):
        collect([([5, 9], [0], [2])], no_answer=-1)


def test_a_score_is_never_taken_for_it():
    agg = collect([([5, 9], [0, 1], [[-1, -2], [-3, -1]])], no_answer=-1)
    assert agg.metrics()["accuracy"] == 1
