"""Crashes, full disks, damaged files and small machines."""

import errno
import os
import signal
import stat
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import collect, run_python, sampled_episodes, state

import episodic_cm as ecm

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
FILES = [("run.npz", "save"), ("log.txt", "save_log"), ("log.csv", "save_log")]


def example():
    names, groups = ["ant", "bee", "猫", "=1"], list("xxyy")
    episodes = sampled_episodes(0, 12, size=4)
    return collect(episodes, range(12), class_names=names, class_groups=groups)


def content(path):
    if path.endswith(".npz"):
        return state(ecm.load(path))
    cm = ecm.load_log(path)
    return cm.matrix.tolist(), cm.class_ids, cm.class_names, cm.class_groups


def damaged(data, rng):
    """Yield the file cut at many places, then with bytes changed, lost or added."""
    for size in range(0, len(data), 1 + len(data) // 300):
        yield data[:size]
    for _ in range(900):
        at, lost, added = rng.integers(len(data)), *rng.integers(2, size=2)
        new = rng.choice(list(b'0123456789 ,\n"#')) if rng.random() < 0.5 else None
        flipped = data[at] ^ 1 << rng.integers(8)
        yield data[:at] + bytes([new or flipped] * added) + data[at + lost :]


@pytest.mark.parametrize(("path", "method"), FILES)
def test_a_damaged_file_gives_the_right_data_or_one_error(path, method):
    getattr(example(), method)(path)
    expected, errors = content(path), []
    for data in damaged(Path(path).read_bytes(), np.random.default_rng(0)):
        Path(path).write_bytes(data)
        try:
            found = content(path)
        except ValueError as error:
            errors.append(str(error))
        else:
            assert found == expected, data
    assert len(errors) > 500
    assert all(error.startswith(path) and "\n" not in error for error in errors)


def test_random_text_gives_a_matrix_or_one_error():
    rng, outcomes = np.random.default_rng(0), []
    pieces = [*'0012,,; \t\n\n\n"#.-e\rab', "All", "\n1,2", "\n0 1"]
    for _ in range(3000):
        Path("log.txt").write_bytes(
            "".join(rng.choice(pieces, rng.integers(14))).encode()
        )
        try:
            matrix = ecm.load_log("log.txt").matrix
        except ValueError as error:
            outcomes.append(str(error))
        else:
            assert matrix.shape[0] == matrix.shape[1] > 0
    ours = ("line", "matrix", "rows of", "column", "row ", "int64")
    assert [text for text in outcomes if not any(word in text for word in ours)] == []


@linux_only
@pytest.mark.parametrize(("path", "method"), FILES)
@pytest.mark.parametrize("killed", [True, False], ids=["killed", "disk full"])
def test_a_save_that_stops_half_way_leaves_the_old_file(path, method, killed):
    getattr(example(), method)(path)
    old = Path(path).read_bytes()
    # Past this file size, the kernel kills the process or else fails the write.
    result = run_python(f"""
        import resource, signal, scipy.sparse, episodic_cm as ecm
        agg = ecm.EpisodeAggregator(114)
        for episode in ecm.datasets.omniglot_episodes(900):
            agg.add_episode(*episode)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {killed} else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        agg.{method}({path!r})
    """)
    assert Path(path).read_bytes() == old
    drafts = [draft.stat().st_size for draft in Path().glob(".*.tmp")]
    if killed:
        assert (result.returncode, drafts) == (-signal.SIGXFSZ, [10_000])
    else:
        assert "File too large" in result.stderr
        assert drafts == []


@linux_only
def test_saving_treats_the_path_as_open_would():
    Path("plain").touch()
    example().save("run.npz")
    assert Path("run.npz").stat().st_mode == Path("plain").stat().st_mode
    Path("run.npz").chmod(0o640)
    Path("link.npz").symlink_to("run.npz")
    ecm.EpisodeAggregator().save("link.npz")
    assert Path("link.npz").is_symlink()
    assert ecm.load("run.npz").num_episodes == 0
    assert stat.S_IMODE(Path("run.npz").stat().st_mode) == 0o640
    with pytest.raises(FileNotFoundError, match=r"No such folder.*absent"):
        example().save("absent/run.npz")
    Path("folder").mkdir()
    with pytest.raises(OSError, match="Not a writable file"):
        example().save_log("folder")


def refuse(*args, **_):
    raise PermissionError(errno.EACCES, "Permission denied", os.fspath(args[0]))


@linux_only
def test_saving_again_where_chmod_is_refused(monkeypatch):
    example().save("run.npz")
    Path("run.npz").chmod(0o600)
    monkeypatch.setattr(Path, "chmod", refuse)
    ecm.EpisodeAggregator().save("run.npz")
    assert ecm.load("run.npz").num_episodes == 0
    assert stat.S_IMODE(Path("run.npz").stat().st_mode) == 0o600


@pytest.mark.parametrize("step", ["open", "replace"])
def test_an_error_names_the_target_and_not_its_draft(monkeypatch, step):
    monkeypatch.setattr(Path, step, refuse)  # root may write to a read-only folder
    with pytest.raises(PermissionError, match=r"denied: 'run\.npz'$"):
        example().save("run.npz")
    assert not list(Path().iterdir())


@linux_only
def test_limits_under_a_memory_cap():
    result = run_python("""
        import resource
        from pathlib import Path
        import numpy as np, episodic_cm as ecm

        ecm.ConfusionMatrix([[1]]).plot()  # load every library before the cap
        mapped = int(Path("/proc/self/statm").read_text().split()[0])
        cap = mapped * resource.getpagesize() + 400 * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

        agg = ecm.EpisodeAggregator(50_000)
        agg.add_episode([7, 49_999], [0, 1], [1, 1])
        agg.save("run.npz")
        agg.plot(top=5)
        print(ecm.load("run.npz").report().to_dict()["metrics"]["accuracy"])
        rows = "".join(f"c{n},1\\n" for n in range(10_000))
        Path("thin.csv").write_text(",c0\\n" + rows)
        print(ecm.load_log("thin.csv").sparse_matrix.nnz)
        Path("tall.txt").write_text("1\\n" * 10**6)
        for attempt in (
            lambda: ecm.EpisodeAggregator(10**12),
            lambda: ecm.EpisodeAggregator(class_ids=range(10**12)),
            lambda: ecm.EpisodeAggregator(class_names=range(10**9)),
            lambda: agg.add_episode(np.arange(50_001), [0], [0]),
            lambda: agg.add_episode(range(10**9), [0], [0]),
            lambda: agg.add_episodes([np.arange(50_001)], [0], [[0]]),
            lambda: agg.matrix,
            lambda: agg.exposure,
            lambda: agg.meetings,
            lambda: agg.normalized("pair"),
            lambda: agg.save_log("log.txt"),
            agg.plot,
            agg.plot_interactive,
            lambda: ecm.load_log("tall.txt"),
        ):
            try:
                attempt()
            except ValueError as error:
                print(error)
    """)
    assert result.returncode == 0, result.stderr
    expected = ["0.5", "10000", *["limit of 1,000,000"] * 3]
    expected += [*["limit of 50,000"] * 3, *["sparse_matrix"] * 5]
    expected += ["top=", "top=", "at most 10,000"]
    for line, part in zip(result.stdout.splitlines(), expected, strict=True):
        assert part in line


@pytest.mark.parametrize(("way", "queries"), [(1000, 5000), (3, 10**6)])
def test_a_large_episode_keeps_only_its_non_zero_cells(way, queries):
    agg, labels = ecm.EpisodeAggregator(way), np.arange(queries) % way
    tracemalloc.start()
    agg.add_episode(range(way), labels, labels)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 10_000 + 25 * way
    assert agg.sparse_matrix.trace() == queries
