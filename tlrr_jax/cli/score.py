"""Score a prediction file against annotations.

Predictions are ours or Moment-DETR's, best first, matched by id or, without ids, row by row;
or a table of video, start, end, query and optionally score, as `locate --csv` writes it.
They must cover all of the truth, or whole splits of it. A table also gets detection mAP.
"""

import argparse
import json
from pathlib import Path

from tlrr_jax.cli import flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", type=Path, help="annotations, in any format")
    parser.add_argument("predictions", type=Path)
    parser.add_argument("--durations", type=Path, help="a Charades CSV, or any annotation file")
    flags.add_columns(parser)
    parser.add_argument("--strict", action="store_true", help="a hit is IoU > threshold, not >=")
    parser.add_argument("--no-clip", action="store_true", help="let truth reach past its video")
    parser.add_argument("--subset", action="store_true", help="ignore queries with no prediction")
    parser.add_argument(
        "--detections",
        action="store_true",
        help="a query with no prediction is a miss, as after `locate --all`",
    )
    parser.add_argument("--json", action="store_true", help="print a record as in results.json")


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.evaluation import detection, prediction_files, table

    n, scores, counts = prediction_files.score(
        args.truth,
        args.predictions,
        durations=args.durations,
        columns=args.columns,
        strict=args.strict,
        clip=not args.no_clip,
        subset=args.subset,
        detections=args.detections,
    )
    if args.json:
        print(json.dumps({"n": n, **scores.to_json(), **counts}, indent=2))
        return
    metrics = (*table.EVERY_METRIC, *{detection.METRIC} & scores.means.keys())
    print(table.markdown(["n", *metrics], [[n, *table.figures(scores, metrics, ".2f")]]))
    print(table.BRACKETS)
