"""Encode videos into a feature file, for training or for `tlrr locate --features`.

  tlrr extract videos/ --out features.h5

Run it again to resume, or to add videos. Unreadable files are named and skipped, and the exit
status is then 1.
"""

import argparse
import logging
from pathlib import Path

from tlrr_jax.cli import flags
from tlrr_jax.encoders import catalog
from tlrr_jax.errors import InputError
from tlrr_jax.video.finding import find_videos

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("videos", nargs="+", type=Path, metavar="VIDEO_OR_FOLDER")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="an HDF5 file")
    parser.add_argument(
        "--encoder",
        default=catalog.DEFAULT_FRAME_ENCODER,
        metavar="NAME",
        help=f"{', '.join(catalog.FRAME_ENCODERS)} (default: %(default)s)",
    )
    parser.add_argument(
        "--fps",
        type=float,
        default=catalog.DEFAULT_FPS,
        help="rows a second (default: %(default)g)",
    )
    parser.add_argument(
        "--shard",
        default="0/1",
        metavar="K/N",
        help="as job K of N, counted from 0, take every Nth video; all jobs may share --out",
    )
    flags.add_force(parser)


def run(args: argparse.Namespace) -> int:
    shard = flags.share("--shard", args.shard)
    if args.out.is_dir():
        raise InputError(f"--out names the folder {args.out}. Name a file, such as features.h5.")
    videos = dict(list(find_videos(args.videos).items())[shard])

    from tlrr_jax.video import extraction

    extractor = extraction.Extractor(args.encoder, args.fps)
    failed = extraction.extract_to_file(
        videos, args.out, extractor, shared=shard.step > 1, force=args.force
    )
    print(f"{len(videos) - len(failed)} of {len(videos)} videos are in {args.out}.")
    if failed:
        _log.error("Unreadable: %s", ", ".join(str(videos[id_]) for id_ in failed))
    return 1 if failed else 0
