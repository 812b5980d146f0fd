"""Time the refusal of each stated limit, with 200 MB to spare at most (Linux)."""

import os
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.random_episodes import collected

SPARE = 200 * 10**6


def attempts():
    """Prepare the inputs, and return a call that passes each limit."""
    agg, many = collected(100_000, 100_000), np.arange(10**6 + 1)
    row = " ".join("0" * 10_001) + "\n"
    with Path("log.txt").open("w") as file:
        file.writelines([row] * 10_001)
    with Path("log.csv").open("w") as file:
        file.write("," + ",".join(f"c{n}" for n in range(10_001)) + "\n")
        file.writelines(f"c{n}," + row.replace(" ", ",") for n in range(10_001))
    frame = pd.DataFrame({"task": 0, "y": many[:50_001], "guess": 0})
    labels, new = many[: 2001 * 16] // 16, ecm.EpisodeAggregator
    return {
        "num_classes": lambda: new(10**12),
        "class_ids": lambda: new(class_ids=many),
        "class_names": lambda: new(class_names=range(10**9)),
        "from_labels": lambda: ecm.ConfusionMatrix.from_labels(many, many),
        "the way": lambda: new().add_episode(range(10**9), [0], [0]),
        "the way, in from_predictions": lambda: ecm.from_predictions(
            frame, episode="task", true="y", pred="guess"
        ),
        "matrix": lambda: agg.matrix,
        "exposure": lambda: agg.exposure,
        "save_log": lambda: agg.save_log("new.txt"),
        "load_log": lambda: ecm.load_log("log.txt"),
        "load_log, a table": lambda: ecm.load_log("log.csv"),
        "plot": agg.plot,
        "plot_interactive": agg.plot_interactive,
        "plot_samples": lambda: agg.plot_samples(str, 101),
        "ConfusionSearch": lambda: ecm.ConfusionSearch(labels),
    }


def outcome(attempt):
    """Return the seconds and the start of the error, under a cap on memory."""
    mapped = int(Path("/proc/self/statm").read_text().split()[0])
    limits = resource.getrlimit(resource.RLIMIT_AS)
    cap = mapped * resource.getpagesize() + SPARE
    resource.setrlimit(resource.RLIMIT_AS, (cap, limits[1]))
    start, message = time.perf_counter(), "NOT REFUSED"
    try:
        attempt()
    except (MemoryError, ValueError) as error:
        message = f"{type(error).__name__}: {str(error)[:60]}"
    resource.setrlimit(resource.RLIMIT_AS, limits)
    return f"{time.perf_counter() - start:.2f}", message


def main():
    collected(5, 1).plot()  # loads the libraries before any cap
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        rows = [[name, *outcome(attempt)] for name, attempt in attempts().items()]
        os.chdir(os.pardir)
    print_table(["Limit", "seconds", "error"], rows)


if __name__ == "__main__":
    main()
