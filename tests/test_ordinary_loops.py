"""What an ordinary test loop hands over, and asks for."""

import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from helpers import collect, random_episodes

import episodic_cm as ecm
from episodic_cm.collecting.store import Store

GT, PRED = [0, 1, -100], [0, 0, 1]


@pytest.mark.parametrize("options", [{}, {"num_classes": 2}])
def test_pytorchs_padding_is_no_class(options):
    frame, agg = (
        pd.DataFrame({"y": GT, "guess": PRED}),
        ecm.EpisodeAggregator(**options),
    )
    columns = {"true": "y", "pred": "guess"}
    for call in (
        lambda: agg.add_queries(GT, PRED),
        lambda: agg.add_episode([0, 1], GT, PRED),
        lambda: agg.add_episode([0, 1], GT, PRED, label_space="global"),
        lambda: ecm.ConfusionMatrix.from_labels(GT, PRED, **options),
        lambda: ecm.from_predictions(frame, episode=None, **columns, **options),
    ):
        with pytest.raises(ValueError, match=r"holds -100.*ignore_index="):
            call()
    assert agg.num_episodes == 0


def test_unless_it_is_declared_or_ignored():
    ignored = ecm.EpisodeAggregator(ignore_index=-100)
    declared = ecm.EpisodeAggregator(class_ids=[0, 1, -100])
    for agg in ignored, declared:
        agg.add_queries(GT, PRED)
    assert ignored.class_counts.tolist() == [1, 1]
    assert declared.class_counts.tolist() == [1, 1, 1]


@pytest.mark.parametrize("shape", [(2,), (2, 1)])
@pytest.mark.parametrize("no_answer", [None, -1])
def test_one_logit_a_query_needs_a_threshold(shape, no_answer):
    logits, agg = (
        np.reshape([0.3, -2.5], shape),
        ecm.EpisodeAggregator(2, no_answer=no_answer),
    )
    for call in (
        lambda: agg.add_queries([0, 1], logits),
        lambda: agg.add_episode([0, 1], [0, 1], logits),
        lambda: ecm.ConfusionMatrix.from_labels([0, 1], logits),
    ):
        with pytest.raises(ValueError, match="apply a threshold"):
            call()


@pytest.mark.parametrize("no_answer", [None, -1])
def test_a_models_further_outputs_are_not_scores(no_answer):
    logits, hidden = np.eye(2), np.ones((2, 5, 8))
    agg = ecm.EpisodeAggregator(2, no_answer=no_answer)
    for outputs in (logits, hidden), (logits, (hidden, hidden)), (0.7, logits):
        with pytest.raises(ValueError, match="pass the scores alone") as error:
            agg.add_queries([0, 1], outputs)
        assert "one at a time" not in str(error.value)
    with pytest.raises(TypeError, match=r"pass its \.logits"):
        agg.add_queries([0, 1], SimpleNamespace(logits=logits))


def test_the_labels_of_tokens_are_to_be_reshaped():
    agg, labels = ecm.EpisodeAggregator(3), np.array([[0, 1, 2, 2], [1, 1, 0, 2]])
    with pytest.raises(ValueError, match=r"pass gt.reshape\(-1\) and") as error:
        agg.add_queries(labels, np.eye(3)[labels])
    assert "argmax" not in str(error.value)
    with pytest.raises(ValueError, match="argmax"):
        agg.add_queries(np.eye(3), np.eye(3))


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_a_sparse_tensor_is_refused_with_the_cure(torch, dtype):
    dense = torch.eye(2, dtype=getattr(torch, dtype))
    for call in (
        lambda: ecm.EpisodeAggregator(2).add_queries(dense[0].to_sparse(), [0, 1]),
        lambda: ecm.ConfusionMatrix(dense.to_sparse()),
    ):
        with pytest.raises(TypeError, match="to_dense"):
            call()


def test_samples_are_chosen_by_the_names_of_classes():
    agg = ecm.EpisodeAggregator(class_names=["oak", "elm", "ash", "ash"])
    agg.add_queries([0, 1, 1], [1, 0, 2], query_ids=[5, 6, 7])
    assert agg.mistakes(true="elm")["sample"].tolist() == [6, 7]
    assert agg.mistakes("elm", "oak").equals(agg.mistakes(1, 0))
    [ax] = agg.plot_samples(str, true="elm", pred="oak")
    assert ax.figure.get_suptitle() == "elm taken for oak"
    with pytest.raises(ValueError, match="several classes are called 'ash'"):
        agg.mistakes(pred="ash")


@pytest.mark.parametrize(("normalize", "whole"), [(None, 1), ("all", 37)])
def test_a_zoom_into_counts_keeps_the_errors_into_other_classes(normalize, whole):
    cm = ecm.ConfusionMatrix([[9, 0, 4], [1, 7, 2], [3, 6, 5]])
    ax = cm.plot(normalize, classes=[1, 2])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2", "other"]
    shown = ax.collections[0].get_array()
    np.testing.assert_allclose(whole * shown, [[7, 2, 1], [6, 5, 3]])


@pytest.mark.parametrize(("refusals", "is_saved"), [(3, True), (99, False)])
def test_a_save_waits_for_a_program_that_holds_the_file(refusals, is_saved):
    Path("run.npz").write_bytes(b"old")
    agg, waited = collect(random_episodes(0, 3)), []

    def replace(draft, target):
        if len(waited) < refusals:
            raise PermissionError(13, "Access is denied", os.fspath(draft))
        os.rename(draft, target)  # noqa: PTH104

    with (
        mock.patch.object(Path, "replace", replace),
        mock.patch("time.sleep", waited.append),
    ):
        if is_saved:
            agg.save("run.npz")
            assert ecm.load("run.npz") == agg
        else:
            with pytest.raises(PermissionError, match=r"'run\.npz'"):
                agg.save("run.npz")
            assert Path("run.npz").read_bytes() == b"old"
            assert sum(waited) == pytest.approx(1)
    assert [path.name for path in Path().iterdir()] == ["run.npz"]


@pytest.mark.parametrize("size", [None, 12])
def test_only_declared_classes_can_all_be_drawn(size):
    report = collect(random_episodes(0, 50), num_classes=size).report()
    assert ("every class was drawn" in str(report)) == bool(size)


@pytest.mark.parametrize("ids", ["none", "numbers", "text", "tries"])
def test_a_progress_bar_on_a_test_set_shows_what_the_whole_run_gives(ids):
    rng, agg = np.random.default_rng(0), ecm.EpisodeAggregator(no_answer=-1)
    for step in range(30):
        rows = np.arange(7 * step, 7 * step + rng.integers(1, 8))
        rows = rows % 150 if ids == "tries" else rows
        given = {"none": None, "text": rows.astype(str)}.get(ids, rows)
        pred = np.where(rng.random(len(rows)) < 0.7, rows % 3, rng.integers(-1, 3))
        agg.add_queries(rows % 3, pred, query_ids=given)
        if step == 12:
            agg = ecm.merge([agg])  # as when a run is loaded
        if step % 4:
            assert agg.episode_accuracy(0.9) == agg.estimate("episode_accuracy", 0.9)


@pytest.mark.parametrize("with_ids", [False, True])
def test_it_reads_only_the_new_queries(with_ids):
    agg, rows_read, queries_from = (
        ecm.EpisodeAggregator(),
        [],
        Store.queries_from,
    )

    def counting(store, row):
        rows_read.append(len((found := queries_from(store, row))["true"]))
        return found

    with mock.patch.object(Store, "queries_from", counting):
        for ids in np.arange(100).reshape(20, 5):
            agg.add_queries(ids % 2, ids % 3, query_ids=ids if with_ids else None)
            agg.episode_accuracy()
    assert rows_read == [5] * 20
