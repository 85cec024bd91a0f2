"""How well `locate` and `find_all` answer with their defaults, beside targets and baselines.

  python -m benchmarks.search DATA [--only own library] [--every 10]

DATA holds `charades/`, `qvhighlights/`, `thumos/`, `msrvtt/` and `absent/`. The constants were
chosen on half A of each set: the recordings whose id has an even CRC-32. Half B is the rest.
Figures are percentages unless their row says otherwise.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.search import (
    confidence,
    cost,
    figures,
    first_pass,
    found,
    occurrences,
    ranking,
    teaching,
    trained,
    wrong_marks,
)
from benchmarks.search.sets import Bench
from tlrr_jax import compilation_cache

PARTS = {
    "own": ranking.own_video,
    "library": ranking.library,
    "clips": ranking.clips,
    "first-pass": first_pass.agreement,
    "occurrences": occurrences.thumos,
    "examples": teaching.examples,
    "marks": teaching.marks,
    "found": found.in_one_video,
    "found-clips": found.in_many_clips,
    "confidence": confidence.zero_shot,
    "trained-confidence": confidence.trained,
    "trained-5-minutes": trained.five_minutes,
    "trained-hour": trained.hour,
    "trained-thumos": trained.held_out_classes,
    "wrong-marks": wrong_marks.thumos,
    "cost": cost.long_videos,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", nargs="?", type=Path, default=os.environ.get("TLRR_TEST_DATA"), metavar="DATA")
    add("--only", nargs="+", choices=PARTS, default=PARTS, metavar="NAME", help=", ".join(PARTS))
    add("--every", type=int, default=1, metavar="N", help="every Nth query; THUMOS: video, fold")
    add("--steps", type=int, help="of each trained run (default: the model's recipe)")
    add("--runs", type=Path, metavar="FOLDER", help="keep the trained runs here, and reuse them")
    args = parser.parse_args()
    if args.data is None:
        parser.error("give DATA, or set TLRR_TEST_DATA")
    if args.every < 1:
        parser.error("--every must be 1 or more")

    compilation_cache.switch_on()
    measured = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.data.resolve(), args.every, args.runs or Path(scratch), args.steps)
        for name in args.only:
            started = time.monotonic()
            part = list(PARTS[name](bench))
            measured += part
            if len(args.only) > 1:  # The whole table takes long, so each part shows as it ends.
                print(figures.as_table(part), file=sys.stderr)
            print(f"{name} took {time.monotonic() - started:.0f} s.\n", file=sys.stderr)
    print(figures.as_table(measured))
    if args.every > 1 or args.steps:
        print("\nA quick look: these figures are not comparable with the targets.")


if __name__ == "__main__":
    main()
