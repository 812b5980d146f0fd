from collections import Counter

import numpy as np
import pandas as pd
import pytest
from helpers import ABC, RICE, collect, global_labels, random_episodes, sampled_episodes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics as sk

import episodic_cm as ecm

FIFTEEN = 200 * np.eye(15, dtype=int)
for true, pred, errors in (
    (0, 10, 10),
    (3, 7, 1),
    (9, 7, 1),
    (11, 1, 1),
    (12, 5, 2),
    (12, 14, 1),
):
    FIFTEEN[true, [true, pred]] += -errors, errors


@pytest.mark.parametrize(
    ("matrix", "expected", "precision"),
    [
        (ABC, [29 / 45, 0.645651, 0.652244, 0.642689], [10 / 17, 11 / 15, 8 / 13]),
        (RICE, [812 / 836, 0.971466, 0.971045, 0.971192], [221 / 225, 198 / 204]),
        (FIFTEEN, [2984 / 3000, 0.994842, 0.994667, 0.994664], [1, 200 / 201]),
    ],
)
def test_reference_values(matrix, expected, precision):
    cm = ecm.ConfusionMatrix(matrix)
    names = "accuracy", "macro_precision", "macro_recall", "macro_f1"
    assert_allclose([cm.metrics()[name] for name in names], expected, atol=5e-7)
    assert_allclose(cm.per_class()["precision"][: len(precision)], precision)
    assert cm.per_class()["recall"][0] == matrix[0][0] / sum(matrix[0])


@pytest.mark.parametrize("seed", range(12))
def test_metrics_equal_scikit_learns(seed):
    # So few episodes that some classes are absent, and some only predicted.
    episodes = random_episodes(seed, 3, range(20), way=5, queries=10)
    agg, labels = collect(episodes, num_classes=20), global_labels(episodes)
    found = agg.metrics()
    assert {type(value) for value in found.values()} == {float}
    assert found["accuracy"] == pytest.approx(sk.accuracy_score(*labels))
    for average in "macro", "weighted":
        expected = sk.precision_recall_fscore_support(
            *labels, labels=np.unique(labels[0]), average=average, zero_division=0
        )
        ours = [found[f"{average}_{name}"] for name in ("precision", "recall", "f1")]
        assert_allclose(ours, expected[:3])
    expected = sk.precision_recall_fscore_support(
        *labels, labels=range(20), average=None, zero_division=np.nan
    )
    table = agg.per_class()
    assert_allclose(table[["precision", "recall", "f1", "queries"]].T, expected)
    assert_allclose(table["iou"].dropna(), sk.jaccard_score(*labels, average=None))
    for by in "true", "pred", "all":
        expected = sk.confusion_matrix(*labels, labels=range(20), normalize=by)
        assert_allclose(np.nan_to_num(agg.normalized(by)), expected)


def test_undefined_rates_are_nan():
    agg = collect([([0, 1], [0, 0], [0, 1])], num_classes=3)
    assert_array_equal(agg.per_class()["recall"], [0.5, np.nan, np.nan])
    assert_array_equal(agg.per_class()["precision"], [1, 0, np.nan])
    assert np.isnan(agg.normalized()[1:]).all()


@pytest.mark.parametrize("size", [2, 5])
def test_absent_classes_do_not_lower_the_mean(size):
    agg = collect([([0, 1], [0, 1], [0, 1])], num_classes=size)
    assert agg.metrics()["macro_recall"] == 1


@pytest.mark.parametrize("size", [None, 3])
def test_an_empty_aggregator_can_be_read(size):
    agg = ecm.EpisodeAggregator(size)
    shape = (size or 0,) * 2
    assert np.isnan(list(agg.metrics().values())).all()
    assert (
        agg.matrix.shape == agg.exposure.shape == agg.normalized("pair").shape == shape
    )
    assert len(agg.per_class()) == shape[0]
    assert agg.top_confusions().empty
    assert agg.episodes().empty


def test_large_counts_stay_exact():
    for large in 2**24, 2**53:
        total = ecm.ConfusionMatrix([[large]]) + ecm.ConfusionMatrix([[1]])
        assert total.matrix.tolist() == [[large + 1]]


@pytest.mark.parametrize("form", [list, np.float64, np.uint8, sparse.csr_matrix])
def test_matrix_forms(form):
    source = form(ABC)
    cm = ecm.ConfusionMatrix(source, class_ids=["c", "a", "b"], class_groups={"a": "x"})
    assert cm.matrix.tolist() == ABC
    assert cm.class_groups == [None, "x", None]
    assert repr(cm) == "<ConfusionMatrix: 3 classes, 45 queries>"


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        ([[1, 2]], {}, "must be square"),
        ([[0.5]], {}, "counts, not rates"),
        ([[-1]], {}, "negative count -1"),
        ([[np.nan]], {}, "NaN"),
        ([[2**62, 2**62], [0, 0]], {}, "more than int64"),
        ([[1]], {"class_ids": [1, 2]}, "2 ids for 1 rows"),
        ([[1]], {"class_names": ["a", "b"]}, "2 entries for 1"),
    ],
)
def test_bad_matrices(matrix, options, message):
    with pytest.raises(ValueError, match=message):
        ecm.ConfusionMatrix(matrix, **options)


def test_a_labelled_dataframe_is_not_read_by_position():
    crosstab = pd.DataFrame([[1, 5], [7, 2]], index=["a", "b"], columns=["b", "a"])
    assert ecm.ConfusionMatrix(crosstab).matrix.tolist() == [[5, 1], [2, 7]]
    assert ecm.ConfusionMatrix(crosstab[["a", "b"]]).matrix.tolist() == [[5, 1], [2, 7]]


@pytest.mark.parametrize("ids", [[3, 10, 20, 7], ["b", "a", "dd", "c"]])
def test_from_labels(ids):
    true, pred = global_labels(random_episodes(0, 9, ids))
    from_labels = ecm.ConfusionMatrix.from_labels
    assert from_labels(true, pred).class_ids == sorted(ids)
    assert_array_equal(from_labels(true, pred).matrix, sk.confusion_matrix(true, pred))
    expected = sk.confusion_matrix(true, pred, labels=ids)
    scores = 1.0 * (pred[:, None] == np.array(ids))
    for answers in pred, scores:
        assert_array_equal(from_labels(true, answers, class_ids=ids).matrix, expected)


def test_from_labels_with_undeclared_scores_and_bad_input():
    from_labels = ecm.ConfusionMatrix.from_labels
    assert from_labels([2], [[0.9, 0, 0.1]]).matrix[2].tolist() == [1, 0, 0]
    with pytest.raises(ValueError, match="y_pred holds 3"):
        from_labels([0], [3], num_classes=3)
    with pytest.raises(ValueError, match="y_pred has 2 scores a query for 3"):
        from_labels([0], [[0, 1]], num_classes=3)
    with pytest.raises(TypeError, match="strings and the other numbers"):
        from_labels([0], ["0"])


def test_a_bare_matrix_ranks_by_row_share_and_has_no_pair_rates():
    cm = ecm.ConfusionMatrix([[90, 10, 0], [0, 5, 5], [0, 0, 1]])
    top = cm.top_confusions()[["true", "pred", "count", "row_rate"]]
    assert top.to_numpy().tolist() == [[1, 2, 5, 0.5], [0, 1, 10, 0.1]]
    with pytest.raises(ValueError, match="need episodes"):
        cm.normalized("pair")
    with pytest.raises(ValueError, match="not 'row'"):
        cm.normalized("row")


def test_specificity():
    own = random_episodes(0, 40, range(6))
    offered, named = Counter(), Counter()
    for classes, gt, pred in own:
        for label, c in enumerate(classes):
            offered[c] += np.sum(gt != label)
            named[c] += np.sum((gt != label) & (pred == label))
    agg = collect(own)
    assert_allclose(
        agg.per_class()["specificity"], [1 - named[c] / offered[c] for c in range(6)]
    )
    negatives = sk.multilabel_confusion_matrix(*global_labels(own))[:, 0]
    assert_allclose(
        agg.to_matrix().per_class()["specificity"], negatives[:, 0] / negatives.sum(1)
    )


def test_the_macro_f1_of_each_subject():
    own, subjects = sampled_episodes(0, 30), np.arange(54) // 4
    own = [
        (c, gt, np.where(ids["query_ids"] % 7, pred, -1), ids)
        for c, gt, pred, ids in own
    ]
    table = collect(own, subjects=subjects, no_answer=-1).per_subject()
    true, pred = global_labels([each[:3] for each in own])
    pred[np.concatenate([each[2] for each in own]) < 0] = -1
    owner = subjects[np.concatenate([each[3]["query_ids"] for each in own])]
    for subject in set(owner):
        y, guess = true[owner == subject], pred[owner == subject]
        expected = sk.f1_score(y, guess, labels=np.unique(y), average="macro")
        assert_allclose(table["macro_f1"][subject], expected)
