"""Encode a library of videos ahead of time, so that searches answer at once.

  tlrr index videos/

Every search does the same for what is new. Stop it at any time: the next run goes on from there.
Unreadable files are named and skipped, and the exit status is then 1.
"""

import argparse
import contextlib
import logging
from pathlib import Path

from tlrr_jax.cli import searching
from tlrr_jax.encoders import catalog

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("videos", nargs="+", metavar="VIDEOS", help="video files, folders, or one feature file")
    add("--run", help="encode as this trained run needs it")
    add("--encoder", metavar="NAME", help=f"default: {catalog.DEFAULT_FRAME_ENCODER}")
    add("--fps", type=float, help="as for `tlrr locate`")


def run(args: argparse.Namespace) -> int:
    from tlrr_jax.inference.library.sources import FeatureFile, Source, VideoFiles, holds_features
    from tlrr_jax.readers.features import Features

    with contextlib.ExitStack() as stack:
        source: Source
        if len(args.videos) == 1 and holds_features(args.videos[0]):
            source = FeatureFile(stack.enter_context(Features(args.videos[0])), fps=args.fps)
        else:
            source = VideoFiles([Path(place).expanduser() for place in args.videos])
        source.choose(())
        space = source.space(args.encoder, has_run=bool(args.run))
        localizer = searching.localizer(args.run, space, args.fps)
        videos = source.indexed(localizer).videos
        minutes = videos.seconds.sum() / 60
        length = f"{minutes / 60:,.1f} hours" if minutes >= 120 else f"{minutes:.1f} minutes"
        print(f"{length} of video can be searched.", flush=True)
        _log.info("%s", source.summary(localizer, "Indexed"))
        return 1 if source.has_unreadable else 0
