"""Find the moments that sentences describe, in a video or a folder of videos.

  tlrr locate kitchen.mp4 "a person opens the fridge" [--run RUN]
  tlrr locate videos/ --queries sentences.txt --csv found.csv --min-confidence 0.3
  tlrr locate VIDEO_ID "a person opens the fridge" --features c3d.h5 --run RUN

With no run it compares sentences and frames zero-shot. In a folder, unreadable files are named
and skipped, and the exit status is then 1.
"""

import argparse
import functools
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tlrr_jax import files
from tlrr_jax.encoders import catalog
from tlrr_jax.errors import InputError
from tlrr_jax.inference.video_files import find_videos

if TYPE_CHECKING:
    from tlrr_jax.inference.localizer import Localizer
    from tlrr_jax.inference.output import Answers
    from tlrr_jax.inference.records import Video

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("video", help="a video file, a folder of videos, or an id in --features")
    add("sentences", nargs="*", metavar="SENTENCE")
    add("--queries", type=Path, metavar="FILE", help="a sentence a line, or a `query` column")
    add("--run", help="a trained run's folder")
    add("--top", type=int, default=5, metavar="K", help="moments a sentence (default: 5)")
    add("--per-video", action="store_true", help="in a folder, the best K of each video")
    add("--min-confidence", type=float, default=0.0, metavar="P", help="drop moments below it")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON")
    add("--csv", type=Path, metavar="FILE", help="write a row per moment")
    add("--html", type=Path, metavar="FILE", help="write a page that shows and plays the moments")
    add("--clips", type=Path, metavar="FOLDER", help="cut each moment out as an .mp4")

    add = parser.add_argument_group("features").add_argument
    add("--features", metavar="FILE", help="read the video's features from here")
    add("--duration", type=float, metavar="SECONDS", help="if --features does not record it")
    add("--encoder", metavar="NAME", help=f"zero-shot default: {catalog.DEFAULT_FRAME_ENCODER}")
    add("--fps", type=float, help="rows a second (default: as the run's features, or 1)")
    add("--window", type=float, metavar="SECONDS", help="how much the model sees at a time")


def run(args: argparse.Namespace) -> int:
    from tlrr_jax.inference import output
    from tlrr_jax.inference.records import check_request

    sentences = [*args.sentences, *(_read_sentences(args.queries) if args.queries else [])]
    check_request(sentences, args.top, args.min_confidence)
    _check_flags(args)
    if args.html:
        from tlrr_jax.report import answer_page

        answer_page.check_size(sentences)
    place = Path(args.video).expanduser()
    is_folder = not args.features and place.is_dir()
    paths = {} if args.features else find_videos([place])
    unreadable: list[InputError] = []
    videos: Iterator[Video]
    if args.features:
        localizer, video = _from_features(args)
        videos = iter([video])
    else:
        localizer = _localizer(args, args.encoder)
        if is_folder:
            videos = _readable(localizer, paths, unreadable)
        else:
            videos = iter([localizer.encode(path, name=name) for name, path in paths.items()])

    found = localizer.locate_all(
        videos, sentences, args.top, min_confidence=args.min_confidence, per_video=args.per_video
    )
    if is_folder and len(unreadable) == len(paths):
        raise InputError(f"None of the videos in {place} can be read.")
    answers = list(zip(sentences, found, strict=True))
    if args.csv:
        # The mark tells Excel that this is UTF-8; ASCII needs none.
        table = output.as_csv(answers, calibrated=localizer.calibrated)
        files.write_text(args.csv, table if table.isascii() else f"\ufeff{table}")
        _log.info("Wrote %d moments to %s.", sum(map(len, found)), args.csv)
    if args.json:
        print(output.as_json(answers, calibrated=localizer.calibrated))
    elif not args.csv:
        print(output.as_text(answers, name_videos=is_folder))
    if not localizer.calibrated:
        space = localizer.run.model.features.space
        _log.info("Confidence was never calibrated for %s features: read it as a guide.", space)
    if args.html:

        @functools.lru_cache(maxsize=8)
        def video_of(name: str) -> "Video":
            return video if args.features else localizer.encode(paths[name], name=name)

        files.write_text(args.html, answer_page.render(localizer, answers, video_of))
        _log.info("Wrote %s.", args.html)
    if args.clips:
        _cut_clips(answers, paths, args.clips)
    return 1 if unreadable else 0


def _read_sentences(path: Path) -> list[str]:
    from tlrr_jax.data_prep import cells, tables

    if path.suffix.lower() in tables.SUFFIXES:
        rows = tables.read(path, required=["query"]).rows
        sentences = [cells.text(row.values.get("query"), row.where, "query") for row in rows]
    else:
        sentences = [str(cell).strip() for cell in tables.filled_cells(tables.load(path), path)]
    if not sentences:
        raise InputError(f"{path} holds no sentences.")
    return list(dict.fromkeys(sentences))


def _check_flags(args: argparse.Namespace) -> None:
    if args.features and args.clips:
        raise InputError("--clips needs the video file, and --features gives only its features.")
    if args.duration is not None and not args.features:
        raise InputError("--duration goes with --features. A video file's is measured.")
    if args.clips and args.clips.is_file():
        raise InputError(f"--clips names the file {args.clips}. Name a folder.")
    if args.html and (args.html.suffix not in (".html", ".htm") or args.html.is_dir()):
        raise InputError(f"--html must name a .html file, not {args.html}.")
    if args.csv and args.csv.exists():
        from tlrr_jax.inference.output import is_our_csv

        if args.csv.is_dir() or not is_our_csv(args.csv):
            raise InputError(f"--csv would replace {args.csv}. Name a new file.")


def _localizer(args: argparse.Namespace, space: str | None) -> "Localizer":
    from tlrr_jax.inference.localizer import Localizer

    if not args.run:
        encoder = space or catalog.DEFAULT_FRAME_ENCODER
        return Localizer.zero_shot(encoder, fps=args.fps, window=args.window)
    localizer = Localizer.load(args.run, fps=args.fps, window=args.window)
    if space not in (None, trained := localizer.run.model.features.space):
        raise InputError(
            f"The video's features are in space {space!r}, but {args.run} was trained on "
            f"{trained!r}."
        )
    return localizer


def _from_features(args: argparse.Namespace) -> tuple["Localizer", "Video"]:
    from tlrr_jax.data_prep.features import Features

    with Features(args.features) as features:
        rows = features.rows(args.video)
        duration = features.duration(args.video) if args.duration is None else args.duration
        space = features.space(args.encoder) if args.encoder else features.recorded_space
    if not (space or args.run):
        raise InputError(
            f"{args.features} does not say which encoder made it. Name one with --encoder, or "
            "give the --run that was trained on such features."
        )
    localizer = _localizer(args, space)
    if duration is None:
        rate = args.fps or localizer.run.model.features.rows_per_second
        duration = len(rows) / rate
        if not args.fps:
            _log.warning(
                "%s records no duration. Assuming %.3g rows a second, so %.1f s; "
                "set --duration or --fps to be exact.",
                *(args.features, rate, duration),
            )
    return localizer, localizer.encode(rows, duration, name=args.video, space=space)


def _readable(
    localizer: "Localizer", paths: dict[str, Path], unreadable: list[InputError]
) -> Iterator["Video"]:
    for result in localizer.encode_each(paths):
        if isinstance(result, InputError):
            _log.error("%s", result)
            unreadable.append(result)
        else:
            yield result


def _cut_clips(answers: "Answers", paths: dict[str, Path], folder: Path) -> None:
    from tlrr_jax.inference import clips, container

    timeline_of = functools.cache(container.read_timeline)
    for sentence, moments in answers:
        for moment in moments:
            path = paths[moment.video]
            name = f"{_slug(sentence)}_{_slug(moment.video)}_{moment.start:.1f}-{moment.end:.1f}"
            clips.cut(path, timeline_of(path), moment.start, moment.end, folder / f"{name}.mp4")
    _log.info("Cut %d clips into %s.", sum(len(moments) for _, moments in answers), folder)


def _slug(text: str) -> str:
    """Part of a file name. A digest keeps apart texts that had to be shortened."""
    from tlrr_jax.data_prep import digests

    words = "-".join(re.findall(r"\w+", text))
    is_whole = len(words.encode()) <= 80 and words == text.rstrip(".").replace(" ", "-")
    return words if is_whole and words else f"{words[:20]}-{digests.of_value(text)[:6]}".lstrip("-")
