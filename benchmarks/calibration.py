"""Check the statistics against the truth. Each part is a module beside this one."""

import argparse

import calibrate_designs
import calibrate_episodes
import calibrate_metrics
import calibrate_reviews
import calibrate_samples
import calibrate_search
import calibrate_subjects
import calibrate_tables
import calibrate_verdicts

PARTS = {
    "designs": calibrate_designs,
    "episodes": calibrate_episodes,
    "samples": calibrate_samples,
    "subjects": calibrate_subjects,
    "verdicts": calibrate_verdicts,
    "metrics": calibrate_metrics,
    "reviews": calibrate_reviews,
    "tables": calibrate_tables,
    "search": calibrate_search,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, help="all of them by default")
    parser.add_argument("--runs", type=int, default=100, help="for each figure")
    args = parser.parse_args()
    for name in [args.part] if args.part else PARTS:
        PARTS[name].main(args.runs)


if __name__ == "__main__":
    main()
