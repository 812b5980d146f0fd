import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, collect, random_episodes, state

import episodic_cm as ecm


def example(ids=range(12), **options):
    episode_ids = [None, "a", 2**70, *range(7)]
    return collect(random_episodes(0, 10, ids), episode_ids, **options)


def rewrite(header=(), ids=None, **arrays):
    """Save a run with some parts replaced, and valid checksums."""
    collect([([0, 1], [0, 1], [1, 1], ids or {})] * 2, num_classes=3).save("run.npz")
    with np.load("run.npz") as archive:
        parts = dict(archive)
    fields = json.loads(parts["header"].tobytes()) | dict(header)
    parts["header"] = np.frombuffer(json.dumps(fields).encode(), "u1")
    np.savez("run.npz", **parts | arrays)


@pytest.mark.parametrize("ids", [[10, 2], ["2", "10"], ["猫", "a\nb", ""]])
@pytest.mark.parametrize("declared", [True, False])
def test_a_loaded_run_is_the_same_and_goes_on(ids, declared):
    agg = example(
        ids,
        class_ids=ids if declared else None,
        class_names={ids[0]: "名"},
        class_groups={ids[1]: "g"},
        ignore_index=-1,
        metadata={"shot": 1, "more": {"list": [1.5, None]}},
    )
    agg.save("run.npz")
    loaded = ecm.load("run.npz")
    assert state(loaded) == state(agg)
    for each in agg, loaded:
        each.add_episode(ids, [0, -1], [1, 1])
    assert state(loaded) == state(agg)
    assert loaded.has_episode("a")


def test_undeclared_classes_stay_open_and_keep_spare_names():
    collect([([5], [0], [0])], class_names={1: "one"}).save("run.npz")
    loaded = ecm.load("run.npz")
    loaded.add_episode([1], [0], [0])
    assert loaded.class_names == ["one", "5"]


@pytest.mark.parametrize("size", [None, 3])
def test_an_empty_run(size):
    ecm.EpisodeAggregator(size).save("run.npz")
    assert state(ecm.load("run.npz")) == state(ecm.EpisodeAggregator(size))


def test_version_1_files_open():
    data = ROOT / "tests/data"
    pickled = pickle.loads((data / "run_v1.pickle").read_bytes())
    runs = [ecm.load(data / "run_v1.npz"), pickled]
    logs = [ecm.load_log(data / name) for name in ("log_v1.txt", "log_v1.csv")]
    for each in runs + logs:
        assert each.matrix.tolist() == [[1, 0, 0], [0, 1, 1], [1, 0, 1]]
        assert each.class_names == ["斑马", "=ant", "moth"]
    for each in [*runs, logs[0]]:
        assert each.class_ids == [10, 2, 7]
        assert each.class_groups == [None, "insect", "insect"]
    for run in runs:
        run.add_episode([2], [255], [0])
        assert run.metadata == {"shot": 1}
        assert run.episodes()["episode_id"].tolist() == ["first", 1]
        assert run.episodes()["classes"].tolist() == [[7, 10], [2, 7, 10]]


def test_tables_keep_the_escapes_of_their_version():
    cm = ecm.load_log(ROOT / "tests/data/log_v2.csv")
    assert (cm.class_ids, cm.class_names) == ([10, 2, 7], ["斑马", "=ant", "MARCH1"])
    assert cm.matrix.tolist() == [[1, 0, 0], [0, 1, 1], [1, 0, 1]]
    old = (ROOT / "tests/data/log_v1.csv").read_text("utf-8")
    Path("old.csv").write_text(old.replace("moth", "'MARCH1"), "utf-8")
    assert ecm.load_log("old.csv").class_names[2] == "'MARCH1"


@pytest.mark.parametrize(
    "suffix", [".npz", ".txt", ".csv", ".html", ".png", ".pt", ".py"]
)
def test_no_writer_replaces_another_kind_of_file(suffix):
    agg, path = example(), Path(f"keep{suffix}")
    path.write_text("mine")
    for write, own in [
        (agg.save, ".npz"),
        (agg.save_log, ".txt .csv"),
        (agg.report().to_html, ".html"),
    ]:
        if suffix not in own.split():
            with pytest.raises(ValueError, match=path.name):
                write(path)
    assert path.read_text() == "mine"


def test_the_wrong_kind_of_file_points_to_the_right_call():
    agg = example()
    with pytest.raises(ValueError, match="save_log"):
        agg.save("run.txt")
    with pytest.raises(ValueError, match=r"save\(\) for an \.npz"):
        agg.save_log("log.NPZ")
    assert not list(Path().iterdir())
    agg.save("run.npz")
    agg.save_log("log.txt")
    with pytest.raises(ValueError, match=r"log\.txt: .*load_log"):
        ecm.load("log.txt")
    with pytest.raises(ValueError, match=r"run\.npz: .*load\(\) reads"):
        ecm.load_log("run.npz")
    with pytest.raises(FileNotFoundError):
        ecm.load("absent.npz")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_foreign_archive(save):
    save("other.npz", matrix=np.eye(2))
    with pytest.raises(ValueError, match="not a run file"):
        ecm.load("other.npz")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"version": 6}}, "version 6.*upgrade"),
        ({"header": {"version": 0}}, "no format version 0"),
        ({"header": {"format": "x"}}, "its format is 'x'"),
        ({"header": {"class_ids": [0, 0, 1]}}, "repeats the id 0"),
        ({"header": {"episode_ids": [1, 1]}}, "not distinct"),
        ({"header": {"episode_ids": [1]}}, "differ in length"),
        ({"header": {"ignore_index": "x"}}, "ignore_index must be"),
        ({"ways": [2, 3]}, "differ in length"),
        ({"classes": [0, 1, 0, 3]}, "classes is out of range"),
        ({"classes": [0, 1, 1, 1]}, "repeats a class"),
        ({"pred": [1, 1, 1, 2]}, "outside its episode"),
        ({"true": [0, 1, 1, 1]}, "repeated or out of order"),
        ({"count": [1, 1, 1, -1]}, "count is out of range"),
        ({"count": [1.5, 1, 1, 1]}, "not a list of integers"),
        ({"count": [2**62] * 4}, "more than int64"),
        ({"count": np.array([print], object)}, "holds object values"),
    ],
)
def test_content_that_breaks_the_format(changes, message):
    rewrite()
    assert ecm.load("run.npz").num_episodes == 2
    rewrite(**changes)
    with pytest.raises(ValueError, match=message):
        ecm.load("run.npz")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"sample_ids": [5, 6, 8, 7]}}, "not distinct, sorted"),
        ({"header": {"sample_ids": [5, 6, 7, "8"]}}, "of one type"),
        ({"header": {"sample_ids": [5, 6, 7, 2**70]}}, "damaged"),
        ({"header": {"sample_ids": [5, 6, 7, 8, 9]}}, "in no episode"),
        ({"header": {"roles": ["cells"]}}, "roles is not"),
        ({"query": [0, 1, 0, 4]}, "query is out of range"),
        ({"query": [0, 1, 1, 0]}, "is given as class"),
        ({"num_queries": [1, 3]}, "more or fewer items than there are queries"),
        ({"num_supports": [4]}, "differ in length"),
        ({"support": [2, 3, 0, 3]}, "leaks"),
        ({"support_label": [0, 1, 0, 2]}, "outside its episode"),
    ],
)
def test_samples_that_break_the_format(changes, message):
    ids = {"query_ids": [5, 6], "support_ids": [7, 8], "support_labels": [0, 1]}
    rewrite(ids=ids)
    assert len(ecm.load("run.npz").per_sample()) == 4
    rewrite(ids=ids, **changes)
    with pytest.raises(ValueError, match=message):
        ecm.load("run.npz")


def test_a_version_2_file_opens():
    run, old = (ecm.load(ROOT / f"tests/data/run_v{n}.npz") for n in (2, 1))
    assert run.to_matrix() == old.to_matrix()
    assert run.episodes().drop(columns="support").equals(old.episodes())
    assert run.mistakes().to_numpy().tolist() == [
        [0, "m/2", 7, 10, ["m/0"], ["斑/0"]],
        [1, "a/1", 2, 7, ["a/0"], ["m/1"]],
    ]


def test_a_header_cannot_claim_a_huge_array():
    with (
        zipfile.ZipFile("run.npz", "w") as archive,
        archive.open("header.npy", "w") as file,
    ):
        claim = {"descr": "|u1", "fortran_order": False, "shape": (10**13,)}
        np.lib.format.write_array_header_1_0(file, claim)
    with pytest.raises(ValueError, match=r"not a whole \.npy array"):
        ecm.load("run.npz")
