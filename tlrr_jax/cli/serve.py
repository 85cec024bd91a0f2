"""Open a page in the browser that searches videos, plays the hits and saves your marks.

  tlrr serve videos/
  tlrr serve videos/ --run RUN --marks grooming.csv

It can be used while new videos are indexed. Only this machine can reach it. Ctrl-C ends it.
"""

import argparse
import threading
import webbrowser
from pathlib import Path

from tlrr_jax.encoders import catalog
from tlrr_jax.video import finding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("videos", nargs="+", type=Path, help="video files, or folders of videos")
    add("--run", help="a trained run's folder")
    add("--marks", type=Path, default="marks.csv", metavar="FILE", help="default: marks.csv")
    add("--encoder", metavar="NAME", help=f"zero-shot default: {catalog.DEFAULT_FRAME_ENCODER}")
    add("--fps", type=float, help="rows a second (default: as the run's features, or 1)")
    add("--port", type=int, help="default: 8517, or a free one if that is taken")
    add("--no-browser", action="store_true", help="only print the page's address")


def run(args: argparse.Namespace) -> None:
    places = [place.expanduser() for place in args.videos]
    finding.search(places)  # A wrong folder is named before the slow imports.

    from tlrr_jax.inference.localizer import Localizer
    from tlrr_jax.serve import routes, server
    from tlrr_jax.serve.marks_file import MarksFile
    from tlrr_jax.serve.searching import Searcher

    if args.run:
        localizer = Localizer.load(args.run, fps=args.fps)
    else:
        localizer = Localizer.zero_shot(args.encoder or catalog.DEFAULT_FRAME_ENCODER, fps=args.fps)
    searcher = Searcher(localizer, places)
    marks = MarksFile(args.marks, searcher)
    marks.check()
    listening = server.listen(args.port)
    with listening, server.serving(routes.application(searcher, marks), listening):
        address = server.address(listening)
        print(f"Open {address}\nMarks are saved to {marks.path}. Ctrl-C ends the app.", flush=True)
        if not args.no_browser:  # A browser in the terminal would not return.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        searcher.follow()
