"""A test set that comes in batches."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, collect
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import confusion_matrix

import episodic_cm as ecm

rng = np.random.default_rng(0)
GT = rng.integers(5, size=200)
SCORES = rng.normal(size=(200, 5)) + 2 * np.eye(5)[GT]
PRED, IDS = SCORES.argmax(axis=1), rng.permutation(200)
NAMES = np.array(["ant", "bee", "cat", "dog", "eel"])


def batches(gt=GT, pred=PRED, ids=IDS, size=32, rows=None, **options):
    agg = ecm.EpisodeAggregator(**options)
    rows = np.arange(len(gt)) if rows is None else rows
    for own in np.array_split(rows, range(size, len(rows), size)):
        agg.add_queries(gt[own], pred[own], query_ids=None if ids is None else ids[own])
    return agg


def everything(agg):
    tables = [agg.per_class(), agg.top_confusions(), agg.episodes()]
    if agg.report().to_dict()["suspect_samples"] is not None:
        tables += [agg.per_sample(), agg.mistakes()]
    return [str(agg.report()), agg.metrics(), *(table.to_csv() for table in tables)]


@pytest.mark.parametrize("ids", [None, IDS, np.char.add("img/", IDS.astype(str))])
@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize(
    "labels", [np.arange(5), NAMES, np.array([80, 3, 7, 2**40, -1])]
)
def test_no_result_depends_on_the_cut(ids, declared, labels):
    given = labels[GT], labels[PRED], ids
    options = {"class_ids": labels} if declared else {}
    whole = batches(*given, size=200, **options)
    expected = confusion_matrix(*given[:2], labels=whole.class_ids)
    assert_array_equal(whole.matrix, expected)
    assert whole.num_episodes == len(whole.episodes()) == 1

    order = np.argsort(GT)[::-1]  # so that the first batches lack most classes
    shards = [batches(*given, 7, rows, **options) for rows in np.split(order, [3, 90])]
    shards[0].save("run.npz")
    resumed = ecm.load("run.npz")
    for rows in np.array_split(order[3:], 4):
        resumed.add_queries(
            *(each[rows] for each in given[:2]),
            query_ids=ids if ids is None else ids[rows],
        )
        resumed.report()
    merged = ecm.merge([ecm.EpisodeAggregator(), *shards[::-1]])
    for other in batches(*given, 1, **options), merged, resumed:
        assert other == whole == pickle.loads(pickle.dumps(other))
        assert everything(other) == everything(whole)


@pytest.mark.parametrize("ids", [None, IDS])
def test_intervals_are_over_samples(ids):
    agg = batches(ids=ids)
    found, right = agg.episode_accuracy(), int((GT == PRED).sum())
    expected = stats.binomtest(right, 200).proportion_ci(method="wilson")
    assert_allclose([found.low, found.high], expected)
    assert "over 200 samples)" in str(found)
    assert agg.metrics()["episode_accuracy_ci95"] == found.half_width
    one_episode = collect(
        [(range(5), GT, PRED, {} if ids is None else {"query_ids": ids})]
    )
    assert agg.per_class().equals(one_episode.per_class(over="samples"))
    assert ecm.compare(agg, one_episode, over="samples").p_value == 1


def test_scores_and_tables_of_them():
    expected = batches(num_classes=5)
    assert batches(pred=SCORES, num_classes=5) == expected
    order = [3, 0, 4, 1, 2]
    by_ids = batches(pred=SCORES[:, order], class_ids=order)
    assert_array_equal(by_ids.matrix, expected.matrix[np.ix_(order, order)])
    for columns in order, list(map(str, order)), NAMES[order]:
        for options in {"num_classes": 5}, {}:
            agg = ecm.EpisodeAggregator(class_names=dict(enumerate(NAMES)), **options)
            agg.add_queries(GT, pd.DataFrame(SCORES[:, order], columns=columns))
            assert_array_equal(agg.matrix, expected.matrix)


def test_torch_and_jax_arrays(torch, jnp):
    for convert in torch.tensor, jnp.array:
        agg = ecm.EpisodeAggregator(5)
        agg.add_queries(convert(GT), convert(SCORES), query_ids=convert(IDS))
        assert agg == batches(num_classes=5)


@pytest.mark.parametrize("no_answer", [-1, "?"])
def test_ignored_queries_and_no_answers(no_answer):
    agg = ecm.EpisodeAggregator(ignore_index=255, no_answer=no_answer)
    agg.add_queries([], [], query_ids=[])
    agg.add_queries([255, 255], [0, 9], query_ids=[7, 8])
    assert (agg.num_episodes, agg.class_ids) == (0, [])
    agg.add_queries([0], [no_answer], query_ids=[0])
    agg.add_queries([0, 255, 1, 1], [0, 9, no_answer, 2], query_ids=[1, 2, 3, 4])
    assert agg.matrix.tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 0]]
    assert agg.per_class()["no_answer"].tolist() == [1, 1, 0]
    assert agg.episode_accuracy().mean == 0.25
    assert copy.deepcopy(agg) == agg == agg + ecm.EpisodeAggregator()


def test_buffers_may_be_reused_and_threads_may_add():
    agg, gt, ids = ecm.EpisodeAggregator(5), GT.copy(), IDS.copy()
    agg.add_queries(gt, gt, query_ids=ids)
    gt[:], ids[:] = 0, 0
    assert agg == batches(pred=GT, num_classes=5)
    agg = ecm.EpisodeAggregator()
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda n: agg.add_queries(GT[[n]], PRED[[n]], query_ids=IDS[[n]]),
                range(200),
            )
        )
    assert agg == batches()


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize(
    ("gt", "pred", "ids", "message"),
    [
        ([0, 1], [0], [300, 301], "has 2 queries"),
        ([], [0], [], "gt is empty"),
        ([0, 1], [0, 1], [300], "one id for each"),
        ([0, 1], [0, 1], None, "lack query_ids"),
        ([0, 1], [0, 1], ["a", "b"], "all integers or all strings"),
        ([0, 1], [0, 1], [300, 300], "sample 300 is given as class"),
        ([0, 1.5], [0, 1], [300, 301], "not a whole number"),
        ([0, np.nan], [0, 1], [300, 301], "NaN"),
        ([0, 1], [True, False], [300, 301], "booleans"),
        ([0, 1], ["a", "b"], [300, 301], "pred holds 'a'"),
        ([0, -1], [0, 1], [300, 301], "no_answer=-1 is also a class"),
        ([[0, 1]], [0, 1], [300, 301], "must have shape"),
        ([0], [[0.5, np.nan, 0, 0, 0]], [300], "NaN|declare the classes"),
        ([0], [[0.5, 0.2]], [300], "2 scores a query|declare the classes"),
        ([9], pd.DataFrame([[0.5, 0.2]]), [300], "2 scores a query|among the columns"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(declared, gt, pred, ids, message):
    options = {"num_classes": 5 if declared else None, "no_answer": -1}
    agg = batches(**options)
    with pytest.raises((ValueError, TypeError), match=message):
        agg.add_queries(gt, pred, query_ids=ids)
    assert agg == batches(**options)
    agg.add_queries([3], [3], query_ids=[300])


def test_the_checks_on_wiring_are_for_the_first_call():
    ranks, agg = np.argsort(SCORES), ecm.EpisodeAggregator(5)
    with pytest.raises(ValueError, match="topk"):
        agg.add_queries(GT, ranks)
    with pytest.raises(
        ValueError, match="gt holds 5, which is not among the class ids"
    ):
        agg.add_queries([5], [0])
    agg.add_queries(GT, SCORES)
    agg.add_queries([0, 1], np.zeros((2, 5)))
    assert agg.class_counts.sum() == 202


def test_episodes_and_a_test_set_do_not_mix():
    queries, episodes = batches(ids=None), collect([([0, 1], [0, 1], [0, 1])])
    for mix in (
        lambda: queries.add_episode([0, 1], [0], [0]),
        lambda: episodes.add_queries([0], [0]),
        lambda: queries + episodes,
        lambda: episodes + queries,
    ):
        with pytest.raises(ValueError, match="cannot mix or merge"):
            mix()
    assert queries.select([True]) == queries
    queries.select([False]).add_episode([0, 1], [0], [0])


def test_a_model_that_names_a_class_without_queries_can_be_compared():
    assert ecm.compare(batches(), batches(pred=np.where(IDS < 9, 7, PRED))).paired
    with pytest.raises(ValueError, match="depends on the way"):
        ecm.compare(batches(num_classes=5), batches(num_classes=9))


def test_the_text_has_no_episodes():
    a, b = (
        batches(subjects=np.arange(200) % 9),
        batches(pred=np.where(IDS < 70, 0, PRED)),
    )
    b.subjects = a.subjects
    texts = [a, a.report(), a.report().describe(), ecm.compare(a, b), ecm.compare(a, a)]
    texts += [a.plot_confusions().get_title(), a.plot("pair").get_title()]
    for text in texts:
        words = set(str(text).replace("episodes_for", "").replace(",", " ").split())
        assert not words & {"episode", "episodes", "way", "5-way", "met", "1/1"}
    assert "provisional" not in texts[-2]


def test_the_report_of_batches_as_episodes_points_to_add_queries():
    batch = [0, 1], [0, 1], [0, 1]
    assert "use add_queries" in str(collect([batch] * 3).report())
    assert "add_queries" not in str(collect([batch, ([1, 2], [0], [0])]).report())


def test_a_table_without_episodes_is_such_a_run():
    frame = pd.DataFrame({"y": GT, "guess": PRED, "file": IDS})
    columns = {"episode": None, "true": "y", "pred": "guess", "sample": "file"}
    assert ecm.from_predictions(frame, **columns) == batches()
    other = pd.DataFrame({"y": GT[:1], "guess": [9], "file": IDS[:1]})
    tries = pd.concat([frame, other])
    with pytest.raises(ValueError, match="holds 9"):
        ecm.from_predictions(tries, **columns)
    for options in {"num_classes": 10}, {"offered": list(range(10))}:
        agg = ecm.from_predictions(tries, **columns, **options)
        agg.add_queries(GT[:1], [9], query_ids=IDS[:1])
        assert (agg.matrix[GT[0], 9], agg.class_ids) == (2, list(range(10)))
        assert agg.episode_accuracy().units == 200


def test_the_way_has_no_limit():
    gt = np.arange(60_000)
    agg = batches(gt, gt // 2 * 2, None, size=20_000)
    assert "50.00%" in str(agg.report())


def test_version_4_files_open():
    agg = ecm.load(ROOT / "tests/data/run_v4.npz")
    expected = ecm.EpisodeAggregator(
        class_ids=[10, 2, 7], no_answer="?", subjects={"b": 0, "a": 0, "c": 1}
    )
    expected.add_queries([7, 10, 10, 7], [7, 2, 2, "?"], query_ids=["c", "b", "a", "c"])
    assert agg == expected
    assert agg.matrix.tolist() == [[0, 2, 0], [0, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("header", "arrays", "message"),
    [
        ({"test_set": False}, {}, "test_set is not true"),
        ({"episode_ids": ["a"]}, {}, "without an id"),
        ({"class_ids": [10, 2, 7, 8]}, {}, "every class"),
        ({}, {"classes": [0, 2, 1]}, "every class"),
        ({}, {"arrival": [0, 1, 2, 2]}, "a place of its own"),
        ({}, {"arrival": [0, 1, 2]}, "a place of its own"),
        ({}, {"arrival": [0, 1, 2, 4]}, "out of range"),
        ({}, {"query": [1, 0, 2, 2]}, "out of order"),
    ],
)
def test_a_file_that_breaks_version_4(header, arrays, message):
    with np.load(ROOT / "tests/data/run_v4.npz") as archive:
        parts = dict(archive)
    fields = json.loads(parts["header"].tobytes()) | header
    parts["header"] = np.frombuffer(json.dumps(fields).encode(), "u1")
    np.savez("run.npz", **parts | arrays)
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        ecm.load("run.npz")


def test_the_ignore_index_may_be_a_column_of_scores_that_never_wins():
    agg = ecm.EpisodeAggregator(ignore_index=0)
    scores = pd.DataFrame([[0, 0.9, 0.1], [0, 0.2, 0.8]])
    agg.add_queries([1, 2], scores)
    with pytest.raises(ValueError, match="pred holds 0, the ignore_index"):
        agg.add_queries([1, 2], -scores)
    assert (agg.class_ids, agg.matrix.tolist()) == ([1, 2], [[1, 0], [0, 1]])
