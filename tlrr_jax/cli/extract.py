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
from tlrr_jax.video.library import Library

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
    library = Library(args.videos)
    library.skip_own_clips()
    library.keep(list(library.paths)[shard])

    from tlrr_jax.video.extraction import Extractor
    from tlrr_jax.video.feature_files import extract_to_file

    extractor, total = Extractor(args.encoder, args.fps), len(library.paths)
    shared = shard.step > 1
    for id_ in extract_to_file(library.paths, args.out, extractor, shared=shared, force=args.force):
        library.skip_unreadable(id_)
    print(f"{len(library.paths)} of {total} videos are in {args.out}.", flush=True)
    _log.info("%s", library.summary("Extracted", extractor.encoded))
    return 1 if library.has_unreadable else 0
