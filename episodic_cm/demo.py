"""The demo: a real meta-test loop, from episodes to figures."""

from pathlib import Path

from episodic_cm.aggregator import EpisodeAggregator, load
from episodic_cm.datasets import load_omniglot, omniglot_episodes
from episodic_cm.io.figure import save_figure

_METADATA = {"data": "Omniglot", "model": "Conv-4 protonet", "shot": 1}


def run_demo(folder: Path, num_episodes: int) -> None:
    """Test the bundled model, print the report, and write the results to `folder`."""
    if (folder / "run.npz").exists() and load(folder / "run.npz").metadata != _METADATA:
        raise ValueError(f"{folder} holds a run.npz of your own; choose another folder")
    data = load_omniglot()
    episodes = omniglot_episodes(num_episodes, way=5, shot=1)
    folder.mkdir(parents=True, exist_ok=True)
    agg = EpisodeAggregator(
        num_classes=len(data.class_names),
        class_names=data.class_names,
        class_groups=data.class_groups,
        metadata=_METADATA,
    )
    for episode_classes, gt, pred in episodes:
        agg.add_episode(episode_classes, gt, pred)

    print(agg.report())
    agg.save(folder / "run.npz")
    agg.save_log(folder / "confusion_matrix_log.txt")
    save_figure(agg.plot(), folder / "heatmap.png")
    save_figure(agg.plot("pair", top=12), folder / "most_confused.png")
    save_figure(agg.plot_confusions(), folder / "confusions.png")
    print(f"\nThe run, its log and three figures are in {folder}")
