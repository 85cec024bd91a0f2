"""Find the moments that sentences describe, in a video or a folder of videos.

  tlrr locate kitchen.mp4 "a person opens the fridge" [--run RUN]
  tlrr locate videos/ "a dog jumps" --all --totals totals.csv
  tlrr locate talks/ '"the exact words"' "cutting the budget" --only said
  tlrr locate videos/ --like still.jpg --like clip.mp4@0:05-0:09
  tlrr locate videos/ "a dog jumps" --marks marks.csv
  tlrr locate videos/ --queries sentences.txt --csv found.csv --min-confidence 0.3
  tlrr locate videos/ --queries rows.xlsx --own-video --csv found.csv
  tlrr locate features.h5 "a person opens the fridge"
  tlrr locate VIDEO_ID "a person opens the fridge" --features c3d.h5 --run RUN

With no run it compares sentences and frames zero-shot. In a folder, unreadable files are named
and skipped, and the exit status is then 1.
"""

import argparse
import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tlrr_jax import files
from tlrr_jax.cli import flags, searching
from tlrr_jax.encoders import catalog
from tlrr_jax.errors import InputError
from tlrr_jax.outputs import Outputs
from tlrr_jax.video import arguments

if TYPE_CHECKING:
    from tlrr_jax.inference.answers import Answer
    from tlrr_jax.inference.library.collection import Collection
    from tlrr_jax.inference.library.sources import Source
    from tlrr_jax.inference.localizer import Localizer
    from tlrr_jax.inference.request import Request

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("video", help="video files, a folder of videos, a feature file, or an id in --features")
    add("sentences", nargs="*", metavar="SENTENCE")
    add("--queries", type=Path, metavar="FILE", help="a sentence a line, or a `query` column")
    add("--own-video", action="store_true", help="ask each row of --queries of its `video` alone")
    add("--run", help="a trained run's folder")
    add("--top", type=int, metavar="K", help="the most moments a sentence (default: 5)")
    add("--per-video", action="store_true", help="in a folder, the best K of each video")
    add("--min-confidence", type=float, metavar="P", help="drop moments below it")
    add("--only", choices=("seen", "said"), help="search just the pictures, or just the subtitles")

    add = parser.add_argument_group("examples").add_argument
    add("--like", action="append", default=[], metavar="FILE[@START-END]", help="a still or a clip")
    add("--marks", type=Path, metavar="FILE", help="moments marked right or wrong")
    flags.add_columns(parser)

    add = parser.add_argument_group("every occurrence").add_argument
    add("--all", action="store_true", help="every time that it happens, in time order")
    add("--join", type=float, metavar="SECONDS", help="merge events this close; implies --all")
    add("--totals", type=Path, metavar="FILE", help="write counts and times as CSV; implies --all")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON")
    flags.add_export(add)
    add("--csv", type=Path, metavar="FILE", help="write a row per moment")
    add("--html", type=Path, metavar="FILE", help="write a page that shows and plays the moments")
    add("--clips", type=Path, metavar="FOLDER", help="cut each answer out as an .mp4")
    flags.add_force(parser)

    add = parser.add_argument_group("features").add_argument
    add("--features", metavar="FILE", help="read the video's features from here")
    add("--duration", type=float, metavar="SECONDS", help="if --features does not record it")
    add("--encoder", metavar="NAME", help=f"zero-shot default: {catalog.DEFAULT_FRAME_ENCODER}")
    add("--fps", type=float, help="rows a second (default: as the run's features, or 1)")
    add("--window", type=float, metavar="SECONDS", help="how much the model sees at a time")


def run(args: argparse.Namespace) -> int:
    from tlrr_jax.inference.library import marks

    args.all = args.all or args.join is not None or args.totals is not None
    _check_flags(args)
    outputs = _checked_outputs(args)
    with _source_and_sentences(args) as (source, sentences):
        request = _request(args, source, sentences)
        source.choose(request.own_videos)
        space = source.space(args.encoder, has_run=bool(args.run))
        localizer = searching.localizer(args.run, space, args.fps, args.window)
        like = [localizer.example(place) for place in args.like]
        rows = marks.read_rows(args.marks, source.ids, args.columns) if args.marks else []
        index = source.indexed(localizer)
        marked = marks.on_videos(rows, index, args.marks)
        request, videos = dataclasses.replace(request, like=like, marks=marked), index.videos
        if args.only == "said" and not videos.transcripts.ids:
            raise InputError(
                "None of the videos has subtitles that can be read, so --only said finds nothing. "
                "Put talk.srt beside talk.mp4: a speech recogniser can write it."
            )
        answers = request.answer(localizer, videos)
        # Files come first, since printing fails once a reader such as `head` has gone.
        try:
            _write(args, outputs, request, answers, localizer, source, videos)
        finally:
            _print(args, request, answers, localizer, source, videos)
        _log.info("%s", source.summary(localizer))
        return 1 if source.has_unreadable else 0


def _check_flags(args: argparse.Namespace) -> None:
    if args.own_video and (args.features or args.sentences or not args.queries):
        raise InputError("--own-video goes with videos or a feature file, and --queries alone.")
    if args.pad and not (args.out or args.clips):
        raise InputError("--pad lengthens the moments of --out and --clips. Add one of them.")
    if args.like and args.only == "said":
        raise InputError(
            "--like shows what the event looks like, so --only said does not go with it."
        )
    if args.columns and not args.marks:
        raise InputError("--columns names the columns of --marks.")
    if args.duration is not None and not args.features:
        raise InputError("--duration is that of the one video that --features is read for.")
    if args.all and args.top is not None:
        raise InputError(
            "--all, --join and --totals take every occurrence, so --top does not go with them. "
            "For fewer events, set --min-confidence."
        )


def _checked_outputs(args: argparse.Namespace) -> Outputs:
    from tlrr_jax.exports import spreadsheets, writing

    for flag, path in ("--csv", args.csv), ("--totals", args.totals):
        if path:
            spreadsheets.check_name(path, flag)
    if args.csv and args.totals and args.csv.resolve() == args.totals.resolve():
        raise InputError(f"--csv and --totals write different tables, but both name {args.csv}.")
    if args.html and (args.html.suffix not in (".html", ".htm") or args.html.is_dir()):
        raise InputError(f"--html must name a .html file, not {args.html}.")
    if args.clips:
        files.check_writable(args.clips / "clip.mp4")
    outputs = Outputs("locate", force=args.force, inputs=[args.queries, args.marks])
    writing.check(args.out, args.pad, others=(args.csv, args.totals))
    outputs.check(*filter(None, (*args.out, args.csv, args.totals, args.html)))
    return outputs


@contextlib.contextmanager
def _source_and_sentences(args: argparse.Namespace) -> Iterator[tuple["Source", list[str]]]:
    from tlrr_jax.inference.library.sources import FeatureFile, VideoFiles, holds_features
    from tlrr_jax.readers.features import Features

    if not (args.features or holds_features(args.video)):
        places, sentences = arguments.places_and_sentences(
            args.video, args.sentences, has_other_sentences=bool(args.queries or args.like)
        )
        yield VideoFiles(places), sentences
        return
    if args.clips:
        raise InputError("--clips needs the video file, and a feature file holds no pictures.")
    if args.out:
        from tlrr_jax.exports import writing

        for path in args.out:
            writing.check_without_files(path)
    for sentence in args.sentences:
        arguments.check_sentence(sentence)
    with Features(args.features or args.video) as features:
        only = args.video if args.features else None
        yield FeatureFile(features, only, duration=args.duration, fps=args.fps), args.sentences


def _request(args: argparse.Namespace, source: "Source", sentences: list[str]) -> "Request":
    from tlrr_jax.inference.request import Request
    from tlrr_jax.readers import questions

    if len(sentences) > 2 and not any(" " in sentence for sentence in sentences):
        _log.info("Looking for each word apart. To ask one sentence, put it in quotation marks.")
    pairs = questions.read_pairs(args.queries, source.ids, args.video) if args.own_video else []
    if pairs:
        sentences = [sentence for _, sentence in pairs]
    elif args.queries:
        sentences = [*sentences, *questions.read_sentences(args.queries)]
    title = "" if sentences or not args.like else f"like {', '.join(args.like)}"
    sentences = [title] if title else sentences
    if args.html:
        from tlrr_jax.report import answer_page

        answer_page.check_size(sentences)
    return Request(
        sentences,
        own_videos=[video for video, _ in pairs],
        top=Request.top if args.top is None else args.top,
        per_video=args.per_video,
        min_confidence=args.min_confidence,
        every_occurrence=args.all,
        join=args.join or 0.0,
        only=args.only,
        title=title,
    )


def _write(
    args: argparse.Namespace,
    outputs: Outputs,
    request: "Request",
    answers: Sequence["Answer"],
    localizer: "Localizer",
    source: "Source",
    videos: "Collection",
) -> None:
    """Timelines and clips come last: they fail without the video files, and the rest do not."""
    from tlrr_jax.exports import totals, writing
    from tlrr_jax.inference.library.sources import VideoFiles

    paths = source.library.paths if isinstance(source, VideoFiles) else dict.fromkeys(source.ids)
    write = functools.partial(writing.write, outputs=outputs, calibrated=localizer.calibrated)
    if args.csv:
        write(answers, paths, args.csv)
    if args.totals:
        subtitled = None if args.only == "seen" else videos.transcripts.of
        outputs.write_text(args.totals, totals.as_csv(answers, videos.durations, subtitled))
        _log.info("Wrote %s.", args.totals)
    if args.html:
        from tlrr_jax.report import answer_page

        searched = videos.durations, source.summary(localizer) if source.is_several else ""
        page = answer_page.render(localizer, request, answers, videos.named, *searched)
        outputs.write_text(args.html, page)
        _log.info("Wrote %s.", args.html)
    for path in sorted(args.out, key=lambda path: path.suffix.lower() in writing.TIMELINES):
        write(answers, paths, path, pad=args.pad, shown=request.shown)
    if args.clips and isinstance(source, VideoFiles):
        from tlrr_jax.exports import clip_files

        shown = [answer._replace(moments=request.shown(answer)) for answer in answers]
        count = clip_files.cut_all(shown, source.library.paths, args.clips, outputs, args.pad)
        _log.info("Cut %d clip%s into %s.", count, "s" * (count != 1), args.clips)


def _print(
    args: argparse.Namespace,
    request: "Request",
    answers: Sequence["Answer"],
    localizer: "Localizer",
    source: "Source",
    videos: "Collection",
) -> None:
    from tlrr_jax.exports import answer_formats, terminal

    if args.json:
        print(answer_formats.as_json(answers, calibrated=localizer.calibrated))
    elif not args.csv:
        has_subtitles = bool(videos.transcripts.ids)
        print(
            terminal.as_text(
                request, answers, name_videos=source.is_several, say_seen=has_subtitles
            )
        )
    if args.run and not localizer.calibrated:
        _log.info("The run had too few labels to fit its confidence to: read it as a guide.")
