"""Time each command against a script that makes the same library call."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.random_episodes import episodes, sample_ids
from benchmarks.speed.timing import race

SCRIPTS = {
    "report a.npz": "print(load('a.npz').report())",
    "report a.txt": "print(load_log('a.txt').report())",
    "report a.npz --html o.html": "load('a.npz').report().to_html('o.html')",
    "plot a.npz -o o.png": "load('a.npz').plot().figure.savefig('o.png')",
    "samples a.npz": "print(load('a.npz').per_sample().head(20))",
    "compare a.npz b.npz": "print(compare(load('a.npz'), load('b.npz')))",
    "table a.npz b.npz --rows m": "print(table([load('a.npz'), load('b.npz')], "
    "rows='m'))",
    "merge a.npz c.npz -o o.npz": "(load('a.npz') + load('c.npz')).save('o.npz')",
}


def write_runs(folder, count):
    for seed, (name, model) in enumerate(zip("abc", "xyx", strict=True)):
        agg = ecm.EpisodeAggregator(metadata={"m": model})
        batch = episodes(100, count, seed=seed)
        agg.add_episodes(*batch, **sample_ids(batch[0], each=600))
        agg.save(Path(folder, f"{name}.npz"))
        agg.save_log(Path(folder, f"{name}.txt"))


def python(folder, *arguments):
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def main():
    rows = {command: [f"`{command}`"] for command in SCRIPTS}
    for count in 10_000, 100_000:
        with tempfile.TemporaryDirectory() as folder:
            write_runs(folder, count)
            for command, script in SCRIPTS.items():
                arguments = {
                    "command": ["-m", "episodic_cm", *command.split()],
                    "script": ["-c", f"from episodic_cm import *; {script}"],
                }
                seconds, _ = race(
                    {
                        key: partial(python, folder, *arguments[key])
                        for key in arguments
                    },
                    3,
                )
                ratio = seconds["command"] / seconds["script"]
                rows[command].append(f"{seconds['command']:.1f} s, {ratio:.2f}")
    header = ["Command: time, and ratio to the script", "10,000 episodes", "100,000"]
    print_table(header, rows.values())


if __name__ == "__main__":
    main()
