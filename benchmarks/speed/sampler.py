"""Time `EpisodeSampler` against easyfsl's `TaskSampler`."""

import sys
from functools import partial
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import numpy as np

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.random_episodes import WAY
from benchmarks.speed.timing import race

EPISODES = 2000


def easyfsl_sampler(labels, shot, queries, episodes=EPISODES):
    # Its data sets and backbones need torchvision.
    for module in "", ".datasets", ".models", ".models.resnet":
        sys.modules.setdefault(f"torchvision{module}", MagicMock())
    from easyfsl.samplers import TaskSampler

    data = SimpleNamespace(get_labels=labels.tolist)
    # It calls a constructor that torch has dropped.
    with patch("torch.utils.data.Sampler.__init__", return_value=None):
        return TaskSampler(data, WAY, shot, queries, episodes)


def measure(samples, size, shot, queries):
    labels = np.arange(samples) % size
    ours = ecm.EpisodeSampler(
        labels, way=WAY, shot=shot, queries=queries, episodes=EPISODES
    )
    contenders = {
        "loop": partial(list, ours),
        "index": lambda: [ours[number] for number in range(EPISODES)],
        "easyfsl": partial(list, easyfsl_sampler(labels, shot, queries)),
    }
    seconds, _ = race(contenders, 5)
    return [
        f"{size:,} × {samples // size:,}",
        f"{shot}, {queries}",
        f"{1e6 * seconds['loop'] / EPISODES:.0f}",
        *(f"{seconds['easyfsl'] / seconds[name]:.1f}" for name in ("loop", "index")),
    ]


def main():
    settings = [
        (12_000, 20, 1, 15),
        (12_000, 20, 5, 15),
        (2_280, 114, 1, 5),
        (208_000, 160, 5, 15),
    ]
    header = [
        "Classes × samples",
        "Shot, queries",
        "µs an episode",
        "easyfsl / a loop",
        "easyfsl / sampler[i]",
    ]
    print_table(header, [measure(*setting) for setting in settings])


if __name__ == "__main__":
    main()
