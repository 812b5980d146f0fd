"""Time the heatmap against seaborn's annotated one, and weigh large vector files."""

import io

import matplotlib
import matplotlib.pyplot as plt
import seaborn as sns

import episodic_cm as ecm
from benchmarks.printing import print_table, print_versions
from benchmarks.simulations.random_episodes import episodes
from benchmarks.speed.timing import race


def saved_size(ax, file_format):
    file = io.BytesIO()
    ax.figure.savefig(file, format=file_format)
    return file.tell()


def draw_and_save(draw):
    size = saved_size(draw(), "png")
    plt.close("all")
    return size


def main():
    matplotlib.use("agg")
    print_versions(matplotlib, sns)
    data = ecm.datasets.load_omniglot()
    agg = ecm.EpisodeAggregator(
        114, class_names=data.class_names, class_groups=data.class_groups
    )
    for episode in ecm.datasets.omniglot_episodes(2000):
        agg.add_episode(*episode)
    rates = agg.normalized()
    contenders = {
        "plot()": lambda: draw_and_save(agg.plot),
        "sns.heatmap(annot=True)": lambda: draw_and_save(
            lambda: sns.heatmap(rates, annot=True)
        ),
    }
    seconds, _ = race(contenders, rounds=5)
    rows = [
        [name, f"{s:.2f}", f"{s / seconds['plot()']:.1f}"]
        for name, s in seconds.items()
    ]
    print_table(["114 classes, drawn and saved as PNG", "seconds", "ratio"], rows)

    # Errors spread evenly over all pairs are pure noise, which compresses worst.
    rows = []
    for count in 600, 10_000, 100_000, 1_000_000:
        agg = ecm.EpisodeAggregator(1692)
        for seed, done in enumerate(range(0, count, 50_000)):
            agg.add_episodes(*episodes(1692, min(count - done, 50_000), seed=seed))
        ax = agg.plot()
        sizes = (saved_size(ax, kind) / 1e6 for kind in ("pdf", "svg"))
        rows.append([f"{count:,}", *(f"{size:.2f}" for size in sizes)])
        plt.close("all")
    print_table(["Episodes over 1,692 classes", "PDF, MB", "SVG, MB"], rows)


if __name__ == "__main__":
    main()
