"""Open a page in the browser that searches videos, plays the hits and saves your marks.

  tlrr serve videos/
  tlrr serve videos/ --run RUN --marks grooming.csv

It can be used while new videos are indexed. Only this machine can reach it. Ctrl-C ends it.
"""

import argparse
import logging
import threading
import webbrowser
from pathlib import Path

from tlrr_jax.cli import searching
from tlrr_jax.encoders import catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("videos", nargs="+", type=Path, help="video files, or folders of videos")
    add("--run", help="a trained run's folder")
    add("--marks", type=Path, metavar="FILE", help="a CSV file (default: VIDEOS-marks.csv)")
    add("--encoder", metavar="NAME", help=f"zero-shot default: {catalog.DEFAULT_FRAME_ENCODER}")
    add("--fps", type=float, help="rows a second (default: as the run's features, or 1)")
    add("--port", type=int, help="default: 8517, or a free one if that is taken")
    add("--no-browser", action="store_true", help="only print the page's address")


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.serve import routes, server
    from tlrr_jax.serve.marks_file import MarksFile
    from tlrr_jax.serve.searching import Searcher, name_of

    places = [place.expanduser() for place in args.videos]
    # Cameras repeat their file names, so two libraries do not share marks unless asked to.
    path = (args.marks or Path(f"{name_of(places)}-marks.csv")).expanduser()
    searcher = Searcher(searching.localizer(args.run, args.encoder, args.fps), places, path.parent)
    marks = MarksFile(path, searcher)
    marks.check()
    logging.getLogger("tlrr_jax.exports").setLevel(logging.WARNING)  # They name scratch files.
    listening = server.listen(args.port)
    with listening, server.serving(routes.application(searcher, marks), listening):
        address = server.address(listening)
        print(f"Open {address}\nMarks are saved to {marks.path}. Ctrl-C ends the app.", flush=True)
        if not args.no_browser:  # A browser in the terminal would not return.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        searcher.follow()
