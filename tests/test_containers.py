"""Every container and dtype, through every entry point, beside the plain list."""

import enum
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, collect, python_blocks, run_python, sampled_episodes

import episodic_cm as ecm

TRUE, PRED = [0, 1, 2, 2, 1, 0], [1, 0, 2, 1, 1, 0]
COUNTS = [[1, 1, 0], [1, 1, 0], [0, 1, 1]]
WORDS = ["cat", "dog", "eel"]
Number = enum.IntEnum("Number", {"CAT": 0, "DOG": 1, "EEL": 2})
Word = enum.Enum("Word", {word.upper(): word for word in WORDS}, type=str)
Plain = enum.Enum("Plain", {word.upper(): word for word in WORDS})


def members(kind):
    return lambda values: [v if v is None else kind(v) for v in values]


def series(dtype):
    return lambda values: pd.Series(values, dtype=dtype)


def arrow(make):
    return lambda values: make(pytest.importorskip("pyarrow"), values)


def polars(make):
    return lambda values: make(pytest.importorskip("polars"), values)


def encoded(pa, values):
    return pa.chunked_array([pa.array(values).dictionary_encode()])


def from_parquet(pa, values):
    parquet = pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pa.table({"x": encoded(pa, values)}), "x.parquet")
    return parquet.read_table("x.parquet")["x"]


def tensor(values):
    return pytest.importorskip("torch").tensor(np.array(values, float))


ANY = {
    "list": list,
    "tuple": tuple,
    "numpy object": lambda values: np.array(values, object),
    "numpy scalars": lambda values: [
        v if v is None else np.array([v])[0] for v in values
    ],
    "masked": lambda v: np.ma.array(
        [v[-1] if x is None else x for x in v], mask=[x is None for x in v]
    ),
    "pandas": series(None),
    "pandas object": series(object),
    "pandas category": series("category"),
    "pandas Categorical": pd.Categorical,
    "pandas Index": pd.Index,
    "pandas Arrow": arrow(
        lambda pa, v: pa.array(v).to_pandas(types_mapper=pd.ArrowDtype)
    ),
    "pandas Arrow dictionary": arrow(
        lambda pa, v: encoded(pa, v).to_pandas(types_mapper=pd.ArrowDtype)
    ),
    "pyarrow": arrow(lambda pa, v: pa.array(v)),
    "pyarrow scalars": arrow(lambda pa, v: list(pa.array(v))),
    "pyarrow dictionary": arrow(lambda pa, v: pa.array(v).dictionary_encode()),
    "pyarrow chunks": arrow(encoded),
    "pyarrow Parquet": arrow(from_parquet),
    "polars": polars(lambda pl, v: pl.Series(v)),
}
OF_NUMBERS = {
    "IntEnum": members(Number),
    "numpy float": lambda values: np.array(values, float),
    "pandas Int64": series("Int64"),
    "pandas UInt8": series("UInt8"),
    "pandas Float32": series("Float32"),
    "polars UInt8": polars(lambda pl, v: pl.Series(v, dtype=pl.UInt8)),
    "torch": tensor,
    "torch scalars": lambda values: list(tensor(values)),
}
OF_WORDS = {
    "str Enum": members(Word),
    "Enum": members(Plain),
    "pandas of str Enum": lambda values: pd.Series(members(Word)(values)),
    "bytes": lambda values: [v and v.encode() for v in values],
    "paths": lambda values: [v and Path(v) for v in values],
    "pandas string": series("string"),
    "polars Categorical": polars(lambda pl, v: pl.Series(v, dtype=pl.Categorical)),
    "polars Enum": polars(lambda pl, v: pl.Series(v, dtype=pl.Enum(WORDS[::-1]))),
}
CONTAINERS = [
    pytest.param(make, ids, id=f"{name}, {type(ids[0]).__name__}")
    for ids, own in [([0, 1, 2], OF_NUMBERS), (WORDS, OF_WORDS)]
    for name, make in (ANY | own).items()
]


def add_episode(classes, true, pred, **options):
    agg = ecm.EpisodeAggregator(**options)
    agg.add_episode(classes, true, pred, label_space="global", query_ids=true)
    return agg


def add_episodes(classes, true, pred, **options):
    agg = ecm.EpisodeAggregator(**options)
    agg.add_episodes([classes], [true], [pred], label_space="global", query_ids=[true])
    return agg


def add_queries(classes, true, pred, **options):
    agg = ecm.EpisodeAggregator(class_ids=classes, **options)
    agg.add_queries(true, pred, query_ids=true)
    return agg


def from_labels(_, true, pred, **options):
    return ecm.ConfusionMatrix.from_labels(true, pred, **options)


def from_predictions(classes, true, pred, **options):
    def column(values):
        if isinstance(values, list | tuple):
            return pd.Series(values, dtype=object)
        if hasattr(values, "to_pandas"):
            return values.to_pandas()
        return pd.Series(values.numpy() if hasattr(values, "is_cuda") else values)

    frame = pd.DataFrame({"task": 0, "y": column(true), "pred": column(pred)})
    columns = {"episode": "task", "true": "y", "pred": "pred", "offered": classes}
    return ecm.from_predictions(frame, **columns, **options)


ENTRIES = [add_episode, add_episodes, add_queries, from_labels, from_predictions]


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize(("make", "ids"), CONTAINERS)
def test_a_container_counts_as_the_plain_list(entry, make, ids):
    true, pred = ([ids[n] for n in labels] for labels in (TRUE, PRED))
    found = entry(make(ids), make(true), make(pred))
    assert (found.class_ids, found.matrix.tolist()) == (ids, COUNTS)

    for labels in ([None, *true[1:]], pred), (true, [None, *pred[1:]]):
        with pytest.raises((ValueError, TypeError), match=r"missing|has no value"):
            entry(make(ids), *map(make, labels))
    for no_answer in -1, "?":
        found = entry(
            make(ids), make(true), make([None, *pred[1:]]), no_answer=no_answer
        )
        assert (found.class_ids, found.matrix.tolist()) == (
            ids,
            [[1, 0, 0], *COUNTS[1:]],
        )
        assert found.per_class()["no_answer"].tolist() == [1, 0, 0]
        with pytest.raises((ValueError, TypeError), match=r"missing|has no value"):
            entry(make(ids), make([None, *true[1:]]), make(pred), no_answer=no_answer)


@pytest.mark.parametrize(("make", "ids"), CONTAINERS)
def test_the_sampler_draws_as_from_the_plain_list(make, ids):
    labels, options = [ids[n] for n in TRUE], {"way": 2, "queries": 1, "episodes": 5}
    assert list(ecm.EpisodeSampler(make(labels), **options)) == list(
        ecm.EpisodeSampler(labels, **options)
    )
    with pytest.raises((ValueError, TypeError), match="missing"):
        ecm.EpisodeSampler(make([None, *labels]), **options)


def test_enums_as_classes_names_and_options():
    agg = ecm.EpisodeAggregator(
        class_ids=Word, class_names={Word.CAT: Plain.DOG}, no_answer=Number.CAT
    )
    agg.add_episode(
        [Word.CAT, Word.EEL],
        [Word.CAT] * 2,
        [Number.CAT, Word.EEL],
        label_space="global",
        episode_id=Plain.EEL,
    )
    assert (agg.class_ids, agg.class_names[0]) == (WORDS, "dog")
    assert (agg.class_counts.tolist(), agg.matrix.sum()) == ([2, 0, 0], 1)
    assert agg.has_episode("eel")


def test_an_arrow_table_of_labels_or_scores_with_a_null():
    pa = pytest.importorskip("pyarrow")
    labels, scores = (
        pa.table({"x": encoded(pa, [None, 1])}),
        pa.table({"0": [None, 1], "1": [0, 2]}),
    )
    for pred in labels, scores, [[None, 0], [1, 2]]:
        with pytest.raises((ValueError, TypeError), match="missing"):
            ecm.EpisodeAggregator(2).add_queries([0, 1], pred)
    for pred in scores, [[None, 0], [1, 2]], [[None, 0.5], [1, 2]]:
        with pytest.raises((ValueError, TypeError), match="missing"):
            ecm.EpisodeAggregator(2, no_answer=-1).add_queries([0, 1], pred)
    assert add_episode([0, 1], [0, 1], labels, no_answer=-1).matrix.tolist() == [
        [0, 0],
        [0, 1],
    ]


def test_a_scalar_string_as_tensorflow_gives_it():
    class Tensor:
        shape = ()

        def __array__(self, dtype=None, copy=None):
            return np.array(b"a.png", object)

    agg = ecm.EpisodeAggregator()
    agg.add_episode([0, 1], [0], [1], query_ids=[Tensor()], episode_id=Tensor())
    assert (
        agg.per_sample().index.tolist()
        == agg.episodes()["episode_id"].tolist()
        == ["a.png"]
    )


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize(
    ("ids", "pred", "no_answer"),
    [
        (WORDS, ["-1", "cat", "eel"], -1),
        (WORDS, ["", "cat", "eel"], "?"),
        ([0, 1, 2], ["?", "0", "2"], "?"),
        ([0, 1, 2], ["", "0", "2"], "?"),
        ([0, 1, 2], [-1, 0, 2], "-1"),
    ],
)
def test_no_answer_as_a_csv_file_leaves_it(entry, ids, pred, no_answer):
    found = entry(ids, ids, pred, no_answer=no_answer)
    assert (found.class_ids, found.matrix.tolist()) == (
        ids,
        [[0, 0, 0], [1, 0, 0], [0, 0, 1]],
    )


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_class_that_looks_like_no_answer_stays_a_class(entry):
    ids = ["", "-1"]
    assert entry(ids, ids, ids, no_answer=-1).matrix.tolist() == [[1, 0], [0, 1]]


def test_a_blank_prediction_names_the_keyword():
    with pytest.raises(ValueError, match="no_answer="):
        from_predictions(WORDS, WORDS, [None, "cat", "eel"])


@pytest.mark.parametrize("entry", [add_episode, add_episodes, add_queries, from_labels])
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_scores_of_all_minus_infinity_name_no_class(entry, dtype):
    scores = np.array([[-np.inf, -np.inf], [-np.inf, 0], [-np.inf, -np.inf]], dtype)
    found = entry([0, 1], [0, 1, 1], scores, no_answer=-1)
    assert (found.matrix.tolist(), found.class_counts.tolist()) == (
        [[0, 0], [0, 1]],
        [1, 2],
    )
    agg = collect([([0, 1], [0], [0])])
    with pytest.raises(ValueError, match="no_answer="):
        agg.add_episode([0, 1], [0, 1, 1], scores)
    with pytest.raises(ValueError, match="no_answer="):
        entry([0, 1], [0, 1, 1], scores)


def test_columns_whose_rows_stand_in_two_orders_are_refused():
    frame = pd.DataFrame({"y": [1, 0, 1], "id": [5, 6, 7]})
    y, ids, turned = frame["y"], frame["id"], frame["y"].sort_values()
    agg, table = ecm.EpisodeAggregator(), pd.DataFrame([[0, 1], [1, 1]])
    for call in (
        lambda: agg.add_episode([0, 1], y, turned),
        lambda: agg.add_episode([0, 1], y, [1, 0, 1], query_ids=ids.iloc[::-1]),
        lambda: agg.add_episode(
            [0, 1], [0], [0], support_ids=ids, support_labels=turned
        ),
        lambda: agg.add_episodes([[0, 1]], [y], [turned]),
        lambda: agg.add_episodes([[0, 1]], y, [y], query_ids=[ids.iloc[::-1]]),
        lambda: agg.add_episodes([[0, 1]] * 2, table, table.iloc[::-1]),
        lambda: agg.add_queries(turned, y),
        lambda: agg.add_queries(y, y, query_ids=ids.iloc[::-1]),
        lambda: ecm.ConfusionMatrix.from_labels(y, turned),
        lambda: ecm.ConfusionMatrix.from_labels([1, 0, 1], y, counts=ids.iloc[::-1]),
        lambda: ecm.infer_classes(y, turned),
        lambda: ecm.EpisodeSampler(turned, subjects=ids),
    ):
        with pytest.raises(ValueError, match="same index in different orders"):
            call()
    agg.add_queries(y.set_axis([7, 8, 9]), y)  # other labels say nothing of the order
    assert agg.metrics()["accuracy"] == 1


def test_subjects_as_a_column_of_predictions():
    frame = pd.DataFrame({"file": [1, 0], "who": ["ann", "bo"], "y": 0, "pred": [0, 1]})
    columns = {
        "episode": None,
        "true": "y",
        "pred": "pred",
        "sample": "file",
        "num_classes": 2,
    }
    assert ecm.from_predictions(frame, subjects="who", **columns).subjects == {
        1: "ann",
        0: "bo",
    }
    with pytest.raises(ValueError, match="of each row, or of each sample id"):
        ecm.from_predictions(frame, subjects=frame["who"], **columns)
    named = frame.assign(file=["b", "a"])
    assert ecm.from_predictions(named, subjects=named["who"], **columns).subjects == {
        "b": "ann",
        "a": "bo",
    }
    with pytest.raises(ValueError, match="sample 1 has two subjects"):
        ecm.from_predictions(frame.assign(file=1), subjects="who", **columns)
    with pytest.raises(ValueError, match="subjects='whose' is not among"):
        ecm.from_predictions(frame, subjects="whose", **columns)


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_columns_of_true_and_false(dtype):
    true, pred = (
        pd.Series(v, dtype=dtype) for v in ([True, True, False], [True, False, False])
    )
    for entry in from_predictions, from_labels:
        assert entry([False, True], true, pred).matrix.tolist() == [[1, 0], [1, 1]]


def test_a_bad_value_deep_in_the_metadata_stops_only_saving():
    agg = collect([([0, 1], [0], [1])], metadata={"loss": []})
    agg.metadata["loss"].append(float("nan"))
    assert agg.matrix.tolist() == [[0, 1], [0, 0]]
    assert agg.report().to_dict()["metadata"] == {"loss": [None]}
    with pytest.raises(ValueError, match="metadata must be JSON"):
        agg.save("run.npz")
    assert not list(Path().iterdir())


def test_select_keeps_a_subclass():
    class Mine(ecm.EpisodeAggregator):
        pass

    agg = Mine()
    agg.note = "kept"
    agg.add_episode([0, 1], [0], [1])
    assert (type(agg.select([True])), agg.select([True]).note) == (Mine, "kept")


def test_many_classes_where_the_default_integer_has_32_bits(monkeypatch):
    def results():
        a, b = (
            collect(
                ((c + 99_990, *rest) for c, *rest in sampled_episodes(0, 80, skill=s)),
                num_classes=100_000,
            )
            for s in (0.9, 0.3)
        )
        return str(a.report()), str(ecm.compare(a, b))

    def narrow(function):
        def made(*args, **options):
            array = function(*args, **options)
            is_ours = sys._getframe(1).f_globals["__name__"].startswith("episodic_cm")
            is_default = array.dtype == np.int64 and np.int64 not in (
                *options.values(),
                *(a for a in args if isinstance(a, type)),
            )
            return array.astype(np.int32) if is_ours and is_default else array

        return made

    expected = results()
    for name in "arange", "full":
        monkeypatch.setattr(np, name, narrow(getattr(np, name)))
    assert results() == expected


@pytest.mark.parametrize("encoding", ["cp1252", "gbk"])
def test_our_own_signs_fit_a_windows_pipe(encoding):
    runs = [
        collect(
            sampled_episodes(seed, 40, skill=skill), metadata={"m": m, "seed": seed}
        )
        for m, skill, seed in [("a", 0.99, 0), ("b", 0.4, 0), ("b", 0.4, 1)]
    ]
    table = ecm.table(runs, rows="m", across="seed")
    result = ecm.compare(*runs[:2], over="episodes")
    texts = [
        table,
        table.to_markdown(),
        table.describe(),
        result,
        result.describe(),
        runs[0].report(),
    ]
    assert " win" in str(result)
    assert "/-" in str(table)
    for text in texts:
        str(text).encode(encoding)


@pytest.mark.slow
def test_the_readme_and_a_latex_table_in_such_a_pipe():
    code = "\n".join(python_blocks((ROOT / "README.md").read_text("utf-8")))
    code += (
        "agg.metadata['m'] = '\\u732b'; agg.save('run.npz')\n"
        "from episodic_cm.cli import main\n"
        "main('table run.npz --rows m --format latex'.split())"
    )
    done = run_python(
        code,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        encoding="utf-8",
        errors="replace",
    )
    assert done.returncode == 0, done.stderr
    assert "猫 &" in done.stdout


def test_an_estimate_shows_as_it_prints():
    estimate = collect(sampled_episodes(0, 40)).episode_accuracy()
    assert repr(estimate) == str(estimate) == f"{estimate}"
