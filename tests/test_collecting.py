import copy
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import collect, random_episodes, run_python, sklearn_matrix, state
from numpy.testing import assert_array_equal
from sklearn.metrics import confusion_matrix

import episodic_cm as ecm

ID_SETS = [
    range(12),
    range(80, 100),
    [7, -3, 2**40, 11, 0],
    ["n2", "n10", "猫", "b", ""],
]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("ids", ID_SETS)
@pytest.mark.parametrize("declared", [True, False])
def test_counts_equal_the_scikit_learn_recipe(seed, ids, declared):
    episodes = random_episodes(seed, 30, ids)
    agg = collect(episodes, class_ids=ids if declared else None)
    seen = sorted({i for classes, _, _ in episodes for i in classes.tolist()})
    order = list(ids) if declared else seen
    expected = sum(confusion_matrix(c[g], c[p], labels=order) for c, g, p in episodes)
    assert agg.class_ids == order
    assert agg.matrix.dtype == np.int64
    assert_array_equal(agg.matrix, expected)
    assert_array_equal(agg.sparse_matrix.toarray(), expected)
    assert_array_equal(agg.class_counts, expected.sum(axis=1))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("ids", ID_SETS)
@pytest.mark.parametrize("label_space", ["local", "global"])
def test_any_batching_gives_the_same_run(seed, ids, label_space):
    episodes = random_episodes(seed, 40, ids, way=4, queries=9)
    classes, gt, pred = map(np.array, zip(*episodes, strict=True))
    if label_space == "global":
        gt, pred = (np.take_along_axis(classes, labels, 1) for labels in (gt, pred))
    if seed % 2:
        pred = np.eye(4)[[episode[2] for episode in episodes]]
    cuts = np.sort(np.random.default_rng(seed).choice(range(1, 40), 12, replace=False))
    agg = ecm.EpisodeAggregator()
    for rows in np.split(np.arange(40), cuts):
        if len(rows) == 1:
            [row] = rows
            batch = classes[row], gt[row], pred[row]
            agg.add_episode(*batch, label_space=label_space, episode_id=row)
        else:
            batch = classes[rows], gt[rows], pred[rows]
            agg.add_episodes(*batch, label_space=label_space, episode_ids=rows)
        agg.episode_accuracy()
    assert state(agg) == state(collect(episodes, range(40)))


@pytest.mark.parametrize("ids", ID_SETS)
@pytest.mark.parametrize("declared", [True, False])
def test_a_large_batch_gives_the_same_run(ids, declared):
    episodes = random_episodes(0, 300, ids, way=4, queries=9)
    options = {"class_ids": ids if declared else None}
    agg = collect(episodes[:9], range(9), **options)
    batch = [np.array(column) for column in zip(*episodes, strict=True)]
    agg.add_episodes(*batch, episode_ids=range(300))
    batch[0][:] = batch[0][0]
    assert agg == collect(episodes, range(300), **options)


def test_a_long_run_that_is_read_on_the_way():
    episodes = random_episodes(0, 1500)
    agg = ecm.EpisodeAggregator(12)
    for number, episode in enumerate(episodes, 1):
        agg.add_episode(*episode)
        if number in (1, 2, 700, 1500):
            assert_array_equal(agg.matrix, sklearn_matrix(episodes[:number], range(12)))


def test_rows_are_true_classes_and_repeats_add_up():
    agg = collect([([0, 1], [0, 0, 0, 0, 1], [0, 1, 1, 1, 1])])
    assert agg.matrix.tolist() == [[1, 3], [0, 1]]


def test_narrow_integers_do_not_wrap():
    expected = np.zeros((17, 17))
    expected[16, 16] = 1
    for episode in ([16, 3], [0], [0]), (range(17), [16], [16]):
        arrays = [np.array(part, np.uint8) for part in episode]
        assert_array_equal(collect([arrays], num_classes=17).matrix, expected)
        batched = ecm.EpisodeAggregator(17)
        batched.add_episodes(*(array[None] for array in arrays))
        assert_array_equal(batched.matrix, expected)


FORMS = {
    "list": list,
    "tuple": tuple,
    "floats": lambda values: np.array(values, np.float32),
    "uint64": lambda values: np.array(values, np.uint64),
    "big-endian": lambda values: np.array(values, ">i2"),
    "objects": lambda values: np.array(values, object),
    "numpy scalars": lambda values: list(np.array(values)),
    "series": lambda values: pd.Series(values, index=range(len(values), 0, -1)),
    "nullable": lambda values: pd.Series(values, dtype="Int64"),
    "categorical": pd.Categorical,
}


def assert_reads(form, scores=None):
    pred = form([1, 0, 0, 2]) if scores is None else scores
    agg = collect([(form([9, 4, 6]), form([0, 0, 1, 2]), pred)])
    assert agg.class_ids == [4, 6, 9]
    assert {type(i) for i in agg.class_ids} == {int}
    assert agg.matrix.tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 1]]


# The rows have a winner, a tie, minus infinity and a negative winner.
SCORES = [[0.25, 0.5, 0.25], [2, 2, 1], [0, -np.inf, -1], [-3, -2, -1]]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_label_forms(form):
    assert_reads(form)


@pytest.mark.parametrize("form", [list, np.array, np.float16, pd.DataFrame])
def test_score_forms(form):
    assert_reads(list, form(SCORES))


def test_torch(torch):
    assert_reads(torch.tensor)
    assert_reads(lambda values: torch.tensor(values, dtype=torch.uint8))
    assert_reads(lambda values: list(torch.tensor(values)))
    for dtype in torch.float32, torch.float16, torch.bfloat16, torch.float8_e5m2:
        scores = torch.tensor(SCORES, dtype=dtype, requires_grad=True)
        assert_reads(torch.tensor, scores)
        assert_reads(torch.tensor, list(scores))
    with pytest.raises(ValueError, match="repeats the id 3"):
        collect([(list(torch.tensor([3, 3])), [0], [0])])


def test_jax(jnp):
    assert_reads(jnp.array)
    for dtype in jnp.bfloat16, jnp.float8_e5m2, jnp.float8_e4m3:
        assert_reads(jnp.array, jnp.array(SCORES, dtype))


def test_rounded_bfloat16_ids_are_refused(torch, jnp):
    for ids in torch.tensor([3, 257]).bfloat16(), jnp.array([3, 257], jnp.bfloat16):
        with pytest.raises(ValueError, match="256, too large to be read exactly"):
            collect([(ids, [0], [1])])


def test_rounded_float8_ids_are_refused(torch, jnp):
    for ids in (
        torch.tensor([3, 17]).to(torch.float8_e4m3fn),
        jnp.array([3, 17], jnp.float8_e4m3fn),
    ):
        with pytest.raises(ValueError, match="16, too large to be read exactly"):
            collect([(ids, [0], [1])])


@pytest.mark.parametrize("form", [list, np.array, lambda ids: np.array(ids, object)])
def test_byte_strings_are_ids(form):
    ids = form(["猫".encode(), b"ant"])
    agg = ecm.EpisodeAggregator(class_names={b"ant": b"Ant"})
    agg.add_episode(ids, ids, ids, label_space="global", episode_id=b"e")
    assert (agg.class_ids, agg.class_names) == (["ant", "猫"], ["Ant", "猫"])
    assert agg.has_episode("e")


def test_cupy_arrays_are_copied_to_the_host(monkeypatch):
    class DeviceArray:  # stands in for CuPy, which needs a GPU
        def __init__(self, values):
            self.get = lambda: np.array(values)

        def __array__(self, *_, **__):
            raise TypeError("Implicit conversion is not allowed")

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=DeviceArray))
    assert_reads(DeviceArray, DeviceArray(SCORES))


def test_a_column_is_labels():
    agg = collect([([5, 6], [[0], [1]], [[1], [1]])])
    agg.add_episodes([[5, 6]], [[[0], [1]]], [[[1], [1]]])
    assert agg.matrix.tolist() == [[0, 2], [0, 2]]


def test_a_batch_can_share_gt():
    agg = ecm.EpisodeAggregator()
    agg.add_episodes([[0, 1], [1, 0]], [0, 0, 1], [[0, 1, 1], [0, 0, 0]])
    assert agg.matrix.tolist() == [[1, 2], [0, 3]]


def test_buffers_may_be_reused():
    classes, gt, pred = [0, 1], np.array([0, 1]), np.array([0, 0])
    agg = collect([(classes, gt, pred)], num_classes=2)
    batch = np.array([[0, 1]])
    agg.add_episodes(batch, gt, pred[None])
    classes.reverse()
    gt[:], pred[:], batch[:] = 1, 1, 0
    assert agg.matrix.tolist() == [[2, 0], [2, 0]]


def test_results_and_their_source_are_independent():
    agg = collect([([0, 1], [0, 1], [0, 0])], metadata={"tags": ["a"]})
    before, matrix, report = state(agg), agg.to_matrix(), agg.report()
    for array in agg.matrix, agg.class_counts, agg.exposure, agg.sparse_matrix.data:
        array[:] = 9
    agg.class_ids.clear()
    report.to_dict()["metadata"]["tags"].clear()
    assert state(agg) == before
    agg.add_episode([0, 1], [1], [1])
    agg.class_names = {0: "zero"}
    assert (matrix.matrix.tolist(), matrix.class_names) == (
        [[1, 0], [1, 0]],
        ["0", "1"],
    )
    assert report.to_dict()["num_queries"] == 2


def test_reading_leaves_the_run_as_it_was():
    # scipy gets the store's own arrays, and sorts some matrices in place.
    agg = collect(random_episodes(0, 30), class_groups=list("ab") * 6, num_classes=12)
    before = state(agg)
    agg.report()
    agg.group_rates()
    agg.plot("pair", top=4, order="cluster")
    ecm.compare(agg, agg)
    assert state(copy.copy(agg)) == before


@pytest.mark.parametrize("label_space", ["local", "global"])
def test_ignored_queries_are_left_out_whatever_their_pred(label_space):
    agg = ecm.EpisodeAggregator(ignore_index=255)
    options = {"label_space": label_space}
    agg.add_episode([0, 1], [0, 255, 255], [1, 99, np.nan], **options)
    agg.add_episode([0, 1], [255, 1], [[np.nan, 0], [0, 1]], **options)
    agg.add_episode([7, 8], [255], [0], episode_id="blank", **options)
    agg.add_episodes([[7, 8]], [255], [[0]], **options)
    gt, pred = [[255, 255], [255, 0]], [[0, 0], [-1, 0]]
    agg.add_episodes([[7, 8], [0, 1]], gt, pred, episode_ids=["blank", "b"], **options)
    assert (agg.class_ids, agg.matrix.tolist()) == ([0, 1], [[1, 1], [0, 1]])
    assert agg.episodes()["episode_id"].tolist() == [None, None, "b"]
    assert not agg.has_episode("blank")


def test_a_repeated_id_counts_once_in_any_label_order():
    agg = ecm.EpisodeAggregator()
    agg.add_episode([4, 7], [0, 1], [0, 0], episode_id=1)
    agg.add_episode([7, 4], [0, 1], [1, 1], episode_id=np.int64(1))
    agg.add_episodes([[4, 7]] * 3, [0, 1], [[0, 0]] * 3, episode_ids=[1, "1", "1"])
    assert agg.episodes()["episode_id"].tolist() == [1, "1"]
    assert agg.matrix.tolist() == [[2, 0], [2, 0]]
    assert [agg.has_episode(i) for i in (1, "1", 2)] == [True, True, False]


def test_episode_table():
    agg = collect(
        [(["b", "a"], [0, 1, 1, 1], [0, 1, 1, 0]), (["c"], [0], [0])], [5, None]
    )
    assert agg.episodes().to_dict("list") == {
        "episode_id": [5, None],
        "way": [2, 1],
        "queries": [4, 1],
        "correct": [3, 1],
        "accuracy": [0.75, 1],
        "classes": [["b", "a"], ["c"]],
        "repeat": [False, False],
    }


def test_infer_classes():
    assert ecm.infer_classes([1.0, 0.0, 1.0], ["b", "z", "b"]) == ["z", "b"]
    assert ecm.infer_classes([[0, 1], [1, 0]], [[8, 3], [8, 5]]) == [[8, 3], [5, 8]]


def test_collecting_loads_numpy_only():
    result = run_python("""
        import sys, episodic_cm as ecm
        agg = ecm.EpisodeAggregator()
        agg.add_episode([3, 1], [0], [[0.2, 0.8]])
        agg.add_episodes([[3, 1]], [0], [[1]])
        ecm.distributed.all_gather(agg).save("run.npz")
        heavy = {"scipy", "pandas", "matplotlib", "seaborn", "plotly", "torch", "jax"}
        print(heavy & set(sys.modules))
    """)
    assert result.stdout.strip() == "set()", result.stderr
