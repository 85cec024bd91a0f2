"""Turn a reviewed sheet of answers into subtitles, an ELAN file or an editor's timeline.

  tlrr convert answers.xlsx --out hits.xml --pad 1
  tlrr convert marks.csv --videos videos/ --out hits.edl

Rows keep their order. Those with `correct` no are left out, and so are those that were not found,
unless `correct` is yes. Times come from `start` and `end`.
"""

import argparse
from pathlib import Path

from tlrr_jax.cli import flags
from tlrr_jax.outputs import Outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sheet", type=Path, help="a .csv, .xlsx or .json with video, start, end and query")
    flags.add_export(add, required=True)
    add(
        "--videos",
        type=Path,
        action="append",
        default=[],
        metavar="FOLDER",
        help="where the videos are, if the sheet has no `path` or they have moved",
    )
    flags.add_columns(parser)
    flags.add_force(parser)


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.exports import reviewed, writing

    writing.check(args.out, args.pad)
    outputs = Outputs("convert", force=args.force, inputs=[args.sheet])
    outputs.check(*args.out)
    answers, videos, calibrated = reviewed.read(args.sheet, args.videos, args.columns)
    written = [
        file
        for path in args.out
        for file in writing.write(
            answers, videos, path, outputs, pad=args.pad, calibrated=calibrated
        )
    ]
    print(*written, sep="\n")
