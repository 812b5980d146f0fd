"""Time whole jobs, imports included, beside what a user would write instead.

Each job is a process of its own. It reads the same episodes from a file, and what the
contenders write is checked to agree.
"""

import compileall
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import episodic_cm as ecm
from benchmarks.printing import print_table, print_versions
from benchmarks.simulations.random_episodes import episodes
from benchmarks.speed.timing import race

START = """
import numpy as np
classes, gt, pred = np.load("episodes.npz").values()
size = int(classes.max()) + 1
"""
OURS = """
import episodic_cm as ecm
agg = ecm.EpisodeAggregator(size)
for episode in zip(classes, gt, pred):
    agg.add_episode(*episode)
agg.save_log("ours.txt")
ecm.load_log("ours.txt").plot().figure.savefig("ours.png")
"""
COUNT_EACH_EPISODE = """
from sklearn.metrics import confusion_matrix
matrix = np.zeros((size, size), int)
for ids, true, called in zip(classes, gt, pred):
    matrix += confusion_matrix(ids[true], ids[called], labels=range(size))
"""
COUNT_ONCE = """
from sklearn.metrics import confusion_matrix
true, called = (np.take_along_axis(classes, x, 1).ravel() for x in (gt, pred))
matrix = confusion_matrix(true, called, labels=range(size))
"""
LOG_AND_DRAW = """
import seaborn as sns
np.savetxt("peer.txt", matrix, fmt="%d")
matrix = np.loadtxt("peer.txt")
rates = matrix / matrix.sum(axis=1, keepdims=True)
sns.heatmap(rates, annot={}).figure.savefig("peer.png")
"""
JOBS = {
    "ours": OURS,
    "usual": COUNT_EACH_EPISODE + LOG_AND_DRAW.format(True),
    "bare": COUNT_ONCE + LOG_AND_DRAW.format(False),
    "import": "import seaborn",  # no job that draws with it can be faster
}
RATIOS = [("usual", "ours"), ("bare", "ours")]


def run(script, folder):
    environment = os.environ | {"MPLBACKEND": "agg"}
    command = [sys.executable, "-c", START + script]
    subprocess.run(command, cwd=folder, env=environment, check=True)


def measure(size, count, folder):
    np.savez(folder / "episodes.npz", *episodes(size, count))
    seconds, _ = race({name: partial(run, JOBS[name], folder) for name in JOBS}, 3)
    ours = ecm.load_log(folder / "ours.txt").matrix
    assert np.array_equal(ours, np.loadtxt(folder / "peer.txt"))
    ratios = (f"{seconds[a] / seconds[b]:.1f}" for a, b in RATIOS)
    usual, own = (seconds[name] - seconds["import"] for name in ("usual", "ours"))
    return [size, f"{count:,}", f"{seconds['ours']:.2f}", *ratios, f"{usual / own:.1f}"]


def main():
    print_versions(np)
    compileall.compile_dir(Path(ecm.__file__).parent, quiet=1)  # as installing does
    sizes = [(20, 600), (20, 10_000), (77, 600), (77, 6_000)]
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(*each, Path(folder)) for each in sizes]
    ratios = [*map(" / ".join, RATIOS), "usual / ours, less the import"]
    print_table(["Classes", "Episodes", "ours, s", *ratios], rows)


if __name__ == "__main__":
    main()
