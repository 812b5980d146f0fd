"""Check the statistics against the truth. Each part is a module beside this one."""

import argparse
from importlib import import_module

from benchmarks.simulations import seeds

PARTS = [
    "designs",
    "episodes",
    "samples",
    "long_runs",
    "subjects",
    "high_accuracy",
    "rare_classes",
    "averages",
    "metrics",
    "lengths",
    "false_flags",
    "search",
]


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.calibration", description=__doc__
    )
    parser.add_argument("--part", choices=PARTS, help="all of them by default")
    parser.add_argument("--runs", type=int, default=100, help="for each figure")
    args = parser.parse_args()
    for name in [args.part] if args.part else PARTS:
        seeds.restart()
        import_module(f"benchmarks.calibration.{name}").main(args.runs)


if __name__ == "__main__":
    main()
