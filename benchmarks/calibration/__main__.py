"""Check the statistics against the truth. Each part is a module beside this one."""

import argparse
import time
from importlib import import_module

from benchmarks.calibration.plan import SMOKE_TEST, Plan
from benchmarks.simulations import seeds

GRIDS = ["protocols", "designs", "rare_classes", "values", "scores"]
PARTS = [
    *GRIDS,
    "episodes",
    "samples",
    "long_runs",
    "subjects",
    "high_accuracy",
    "wrong_labels",
    "metrics",
    "lengths",
    "false_flags",
    "search",
]


def parse_arguments():
    """Return the parts to run, and the plan for them."""
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.calibration", description=__doc__
    )
    parser.add_argument("part", nargs="?", choices=PARTS, help="by default, all")
    parser.add_argument(
        "--only",
        nargs="+",
        default=[],
        metavar="TEXT",
        help="run just the protocols or designs whose name contains such a text",
    )
    sizes = parser.add_mutually_exclusive_group()
    sizes.add_argument(
        "--size", type=float, default=1, help="the share of the full number of runs"
    )
    sizes.add_argument(
        "--smoke", action="store_true", help="just show that the code still runs"
    )
    args = parser.parse_args()
    if args.only and args.part not in GRIDS:
        parser.error(f"--only needs one of these parts: {', '.join(GRIDS)}")
    if not args.size > 0:
        parser.error("--size must be above 0")
    plan = SMOKE_TEST if args.smoke else Plan(args.size)
    return [args.part] if args.part else PARTS, plan._replace(only=tuple(args.only))


def main():
    parts, plan = parse_arguments()
    for part in parts:
        print(f"## {part}\n", flush=True)
        seeds.restart()
        start = time.process_time()
        import_module(f"benchmarks.calibration.{part}").main(plan)
        print(f"That took {time.process_time() - start:.1f} s of processor time.\n")


if __name__ == "__main__":
    main()
