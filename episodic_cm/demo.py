"""The demo: a real meta-test loop, from episodes to figures."""

from importlib.util import find_spec
from pathlib import Path

from episodic_cm.aggregator import EpisodeAggregator, load
from episodic_cm.datasets import load_omniglot, omniglot_episodes, omniglot_image
from episodic_cm.inputs.arrays import as_int
from episodic_cm.io.figure import save_figure

_METADATA = {"data": "Omniglot", "model": "Conv-4 protonet", "shot": 1}


def run_demo(folder: Path, num_episodes: int) -> None:
    """Test the bundled model, print the report, and write the results to `folder`."""
    if (folder / "run.npz").exists() and load(folder / "run.npz").metadata != _METADATA:
        raise ValueError(f"{folder} holds a run.npz of your own; choose another folder")
    data = load_omniglot()
    as_int(num_episodes, "--episodes", minimum=1)
    episodes = omniglot_episodes(num_episodes, way=5, shot=1, with_ids=True)
    folder.mkdir(parents=True, exist_ok=True)
    agg = EpisodeAggregator(
        num_classes=len(data.class_names),
        class_names=data.class_names,
        class_groups=data.class_groups,
        metadata=_METADATA,
    )
    for episode_classes, gt, pred, ids in episodes:
        agg.add_episode(episode_classes, gt, pred, **ids)

    print(agg.report())
    agg.save(folder / "run.npz")
    agg.save_log(folder / "confusion_matrix_log.txt")
    save_figure(agg.plot(), folder / "heatmap.png")
    save_figure(agg.plot("pair", top=12), folder / "most_confused.png")
    save_figure(agg.plot_confusions(), folder / "confusions.png")
    # The most suspect drawing makes a stripe across its row of the heatmap.
    suspects = agg.plot_samples(omniglot_image)
    save_figure(suspects[0], folder / "suspect_samples.png")
    id_of = {name: class_id for class_id, name in data.class_names.items()}
    cell = agg.plot_samples(
        omniglot_image, 6, true=id_of["Latin o"], pred=id_of["Greek ο"]
    )
    save_figure(cell.flat[0], folder / "latin_o_as_omicron.png")
    print(f"\nThe run, its log and the figures are in {folder}")
    if find_spec("plotly"):
        agg.report().to_html(folder / "report.html", show=omniglot_image)
        print(f"Open {folder / 'report.html'} to explore it.")
    else:
        print("With plotly installed, the demo also writes a page to explore.")
