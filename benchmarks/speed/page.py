"""Weigh the report page, and time it in Chromium."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.random_episodes import collected

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from browser import Chromium

# Each script gives milliseconds, up to the frame that shows the result.
PAINTED = (
    "requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)))"
)
READY = f"const [done] = arguments, start = 0; {PAINTED}"
CLICK = f"""
    const [number, done] = arguments, start = performance.now()
    document.querySelectorAll(".overview [data-link] button")[number].click(); {PAINTED}
"""


def demo_run():
    data = ecm.datasets.load_omniglot()
    agg = ecm.EpisodeAggregator(
        class_names=data.class_names, class_groups=data.class_groups
    )
    for *episode, ids in ecm.datasets.omniglot_episodes(15_000, with_ids=True):
        agg.add_episode(*episode, **ids)
    return agg


def measure(browser, path, agg, show):
    start = time.perf_counter()
    agg.report().to_html(path, show=show)
    seconds, loads = time.perf_counter() - start, []
    for _ in range(5):
        browser.open(path)
        loads.append(browser.execute_async_script(READY) / 1000)
    clicks = [browser.execute_async_script(CLICK, number) for number in range(15)]
    figures = path.stat().st_size / 1e6, seconds, np.median(loads)
    return [
        *(f"{x:.1f}" for x in figures),
        f"{np.median(clicks):.0f}, {max(clicks):.0f}",
    ]


def main():
    pages = {
        "the demo, with pictures": (demo_run(), ecm.datasets.omniglot_image),
        "400 classes": (collected(400, 100_000), None),
        "1,500 classes": (collected(1_500, 100_000), None),
        "100,000 classes": (collected(100_000, 200_000), None),
    }
    with tempfile.TemporaryDirectory() as folder, Chromium() as browser:
        path = Path(folder, "page.html")
        rows = [[name, *measure(browser, path, *pages[name])] for name in pages]
    print_table(
        ["Page", "MB", "written, s", "ready, s", "click, ms: median, worst"], rows
    )


if __name__ == "__main__":
    main()
