"""Labels that arrive with the data are used, never ignored."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import collect, global_labels, random_episodes
from numpy.testing import assert_array_equal
from sklearn.metrics import confusion_matrix

import episodic_cm as ecm
from episodic_cm import ConfusionMatrix

from_labels = ConfusionMatrix.from_labels
PETS = pd.Series(["dog"] * 3 + ["cat"])


@pytest.mark.parametrize("margins", [False, True])
@pytest.mark.parametrize(
    "ids", [range(4), [7, 3, 11, 5], [7.0, 3.0, 1.0], list("dbca")]
)
def test_a_crosstab_is_read_as_its_csv_is(ids, margins):
    true, pred = global_labels(random_episodes(0, 12, ids))
    pred[pred == ids[1]] = ids[0]  # so that it leaves a column out
    frame = pd.crosstab(true, pred, margins=margins)
    frame.to_csv("table.csv")
    assert ConfusionMatrix(frame) == ecm.load_log("table.csv")
    assert_array_equal(ConfusionMatrix(frame), confusion_matrix(true, pred))
    expected = confusion_matrix(true, pred, labels=ids)
    assert_array_equal(ConfusionMatrix(frame, class_ids=ids), expected)


@pytest.mark.parametrize(
    ("options", "ids", "counts"),
    [
        ({"class_ids": ["dog", "cat"]}, ["dog", "cat"], [3, 1]),
        ({"class_ids": ["dog", "eel", "cat"]}, ["dog", "eel", "cat"], [3, 0, 1]),
        ({"class_names": ["dog", "cat"]}, [0, 1], [3, 1]),
        ({"class_ids": [5, 9], "class_names": ["dog", "cat"]}, [5, 9], [3, 1]),
        ({"class_ids": [5, 9]}, [5, 9], [1, 3]),
    ],
)
def test_given_classes_are_matched_to_the_labels(options, ids, counts):
    cm = ConfusionMatrix(pd.crosstab(PETS, PETS), **options)
    assert (cm.class_ids, cm.class_counts.tolist()) == (ids, counts)
    assert cm.class_counts[cm.class_names.index("dog")] == 3


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pd.crosstab(PETS, PETS), {"class_ids": ["dog", "eel"]}, "only partly"),
        (pd.crosstab(PETS, PETS), {"class_names": ["dog", "x"]}, "data call 'cat'"),
        (pd.crosstab(PETS.rename("pred"), PETS), {}, r"matrix\.T"),
        (pd.crosstab([PETS, PETS], PETS), {}, "MultiIndex"),
        (pd.DataFrame(np.eye(2), ["a", "b"], ["x", "y"]), {}, "no column name"),
        (pd.DataFrame(np.eye(3), columns=["true", "pred", "n"]), {}, "records"),
    ],
)
def test_frames_that_are_refused(frame, options, message):
    with pytest.raises(ValueError, match=message):
        ConfusionMatrix(frame, **options)


def test_names_given_to_load_log_never_move_to_another_class():
    pd.crosstab(PETS, PETS).to_csv("pets.csv")
    cm = ecm.load_log("pets.csv", class_names=["dog", "cat"])
    assert (cm.class_names, cm.class_counts.tolist()) == (["dog", "cat"], [3, 1])
    with pytest.raises(ValueError, match="the name 'cat' to class 1"):
        ecm.load_log("pets.csv", class_names={1: "cat", 2: "dog"})


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def table_of(request):
    module = pytest.importorskip(request.param)
    return module.table if request.param == "pyarrow" else module.DataFrame


@pytest.mark.parametrize(
    ("classes", "columns", "winner"),
    [
        (["dog", "cat"], ["cat", "dog"], "cat"),
        ([9, 4], ["4", "9"], 4),
        ([9, 4], ["four", "nine"], 4),
    ],
)
def test_score_columns_are_matched_by_name(table_of, classes, columns, winner):
    scores = table_of({columns[0]: [0.9], columns[1]: [0.1]})
    names = {4: "four", 9: "nine"} if 4 in classes else None
    agg, batched = (ecm.EpisodeAggregator(class_names=names) for _ in range(2))
    agg.add_episode(classes, [0], scores)
    batched.add_episodes([classes] * 2, [0], [scores] * 2)
    cm = from_labels(classes[:1], scores, class_ids=classes, class_names=names)
    for results in agg, batched, cm:
        assert results.class_ids[results.matrix.sum(axis=0).argmax()] == winner


@pytest.mark.parametrize("label_space", ["local", "global"])
def test_integer_columns_are_labels_of_the_label_space(label_space):
    episodes, agg = random_episodes(0, 200, range(7), way=5), ecm.EpisodeAggregator()
    for classes, gt, pred in episodes:
        labels = classes if label_space == "global" else np.arange(5)
        scores = pd.DataFrame(np.eye(5)[pred], columns=labels).sort_index(axis=1)
        agg.add_episode(classes, labels[gt], scores, label_space=label_space)
    assert agg == collect(episodes)


@pytest.mark.parametrize(
    ("classes", "columns", "message"),
    [
        (["a", "b"], ["b", "c"], "not the ids or the names"),
        (["a", "b"], ["p0", "p1"], "not the ids or the names"),
        ([9, 4], [4, 9], "label_space='global'"),
        ([1, 0], ["0", "1"], "in two ways"),
    ],
)
def test_score_columns_that_are_ambiguous(classes, columns, message):
    with pytest.raises(ValueError, match=message):
        collect([(classes, [0], pd.DataFrame([[0.9, 0.1]], columns=columns))])


@pytest.mark.parametrize("ids", [["dog", "cat"], [9, 4], [1, 0]])
def test_score_columns_declare_the_classes(ids):
    cm = from_labels(ids, pd.DataFrame(np.eye(2), columns=ids))
    assert (cm.class_ids, cm.metrics()["accuracy"]) == (sorted(ids), 1)


def test_series_in_different_orders_are_refused():
    true = pd.Series([0, 1], ["x", "y"])
    with pytest.raises(ValueError, match="same index in different orders"):
        from_labels(true, true[::-1])
    with pytest.raises(ValueError, match="same index in different orders"):
        collect([([4, 5], true, true[::-1])])


@pytest.mark.parametrize("option", ["class_names", "class_groups"])
@pytest.mark.parametrize("mapping", [{"ant": 0}, {"0": "ant"}])
def test_keys_of_another_type_than_the_ids(option, mapping):
    agg = ecm.EpisodeAggregator(**{option: mapping})
    other = collect([([0, 1], [0], [0])])
    for attempt in (
        lambda: agg.add_episode([0, 1], [0], [0]),
        lambda: agg.add_episodes([[0, 1]] * 99, [0], [[0]] * 99),
        lambda: agg + other,
        lambda: setattr(other, option, mapping),
        lambda: from_labels([0], [0], class_names=mapping),
    ):
        with pytest.raises(TypeError, match="has keys like"):
            attempt()
    assert agg.num_episodes == 0


def test_from_labels_skips_and_weighs():
    assert from_labels([1, 0, -100], [1, 0, 1], ignore_index=-100).matrix.tolist() == [
        [1, 0],
        [0, 1],
    ]
    records = from_labels([1.0, 1.0, 0.0, 2.0], [1, 0, 0, 2], counts=[64, 2, 57, 0])
    assert records.matrix.tolist() == [[57, 0, 0], [2, 64, 0], [0, 0, 0]]
    assert records.top_confusions()["count"].tolist() == [2]
    for options, message in [
        ({"counts": [1]}, "each of the 2 labels"),
        ({"counts": [1, -1]}, "negative count"),
        ({"counts": [1, 0.5]}, "not rates"),
        ({"ignore_index": 1}, "y_pred holds 1, the ignore_index"),
    ]:
        with pytest.raises(ValueError, match=message):
            from_labels([0, 1], [1, 1], **options)


def test_from_labels_reads_what_scikit_learn_reads():
    true, pred = [True, False, True], np.array([True, True, False])
    assert_array_equal(from_labels(true, pred), confusion_matrix(true, pred))
    order = [True, False]
    expected = confusion_matrix(true, pred, labels=order)
    assert_array_equal(from_labels(true, pred, class_ids=order), expected)
    cm = from_labels(PETS, PETS, class_names=["dog", "cat"])
    assert (cm.class_ids, cm.class_counts.tolist()) == (["dog", "cat"], [3, 1])


@pytest.mark.parametrize("path", ["x.csv", "x.tsv"])
@pytest.mark.parametrize(
    "ids", [[1, 2, 3], [2, 0, 1], ["b", 'a"]', "=c;"], [2**62, -(2**62), 5]]
)
@pytest.mark.parametrize("names", [None, ["ant", "bee", "cat"], ["1", "2", "3"]])
def test_our_tables_keep_ids_beside_names(path, ids, names):
    cm = ConfusionMatrix(np.arange(9).reshape(3, 3), class_ids=ids, class_names=names)
    cm.save_log(path)
    assert ecm.load_log(path) == cm
    assert str(2**62) not in Path(path).read_text("utf-8").split("\n", 1)[1].replace(
        f"'{2**62}", ""
    ).replace(f"'-{2**62}", "")
    assert_array_equal(pd.read_csv(path, sep=",\t"["t" in path], index_col=0), cm)


@pytest.mark.parametrize(
    "names", [["y", "n"], ["hat", "shoe", "model"], ["cat", "dog", "fox"]]
)
def test_classes_that_only_look_like_records_are_read(names):
    counts = np.array([[2, 0, 8], [0, 1, 9], [0, 0, 10]])[: len(names), : len(names)]
    pd.DataFrame(counts, columns=names).to_csv("table.csv", index=False)
    for cm in (
        ConfusionMatrix(pd.DataFrame(counts, columns=names)),
        ecm.load_log("table.csv"),
    ):
        assert (cm.class_names, cm.matrix.tolist()) == (names, counts.tolist())


@pytest.mark.parametrize(
    "text",
    [
        ",name,ash,yew\n0,ash,9,1\n1,yew,2,7\n",
        "\tash\tyew\tTotal\nash\t9\t1\t10\nyew\t2\t7\t9\nTotal\t11\t8\n",
    ],
    ids=["an index before the labels", "totals without their corner"],
)
def test_tables_with_more_than_the_matrix(text):
    Path("table.csv").write_text(text)
    cm = ecm.load_log("table.csv")
    assert (cm.class_names, cm.matrix.tolist()) == (["ash", "yew"], [[9, 1], [2, 7]])


def test_json_does_not_lose_its_names():
    Path("cm.json").write_text('{"names": ["ash", "yew"], "counts": [[9, 1], [2, 7]]}')
    with pytest.raises(ValueError, match="JSON"):
        ecm.load_log("cm.json")
