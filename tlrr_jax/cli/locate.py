"""Find the moments that sentences describe, in a video or a folder of videos.

  tlrr locate kitchen.mp4 "a person opens the fridge" [--run RUN]
  tlrr locate videos/ --queries sentences.txt --csv found.csv --min-confidence 0.3
  tlrr locate videos/ --queries rows.xlsx --own-video --csv found.csv
  tlrr locate VIDEO_ID "a person opens the fridge" --features c3d.h5 --run RUN

With no run it compares sentences and frames zero-shot. In a folder, unreadable files are named
and skipped, and the exit status is then 1.
"""

import argparse
import functools
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tlrr_jax import files
from tlrr_jax.cli import flags
from tlrr_jax.encoders import catalog
from tlrr_jax.errors import InputError
from tlrr_jax.outputs import Outputs
from tlrr_jax.video import arguments
from tlrr_jax.video.library import Library, closing_line

if TYPE_CHECKING:
    from tlrr_jax.inference.answers import Answer, Video
    from tlrr_jax.inference.localizer import Localizer

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("video", help="video files, a folder of videos, or an id in --features")
    add("sentences", nargs="*", metavar="SENTENCE")
    add("--queries", type=Path, metavar="FILE", help="a sentence a line, or a `query` column")
    add("--own-video", action="store_true", help="ask each row of --queries of its `video` alone")
    add("--run", help="a trained run's folder")
    add("--top", type=int, default=5, metavar="K", help="moments a sentence (default: 5)")
    add("--per-video", action="store_true", help="in a folder, the best K of each video")
    add("--min-confidence", type=float, default=0.0, metavar="P", help="drop moments below it")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON")
    add("--csv", type=Path, metavar="FILE", help="write a row per moment")
    add("--html", type=Path, metavar="FILE", help="write a page that shows and plays the moments")
    add("--clips", type=Path, metavar="FOLDER", help="cut each moment out as an .mp4")
    flags.add_force(parser)

    add = parser.add_argument_group("features").add_argument
    add("--features", metavar="FILE", help="read the video's features from here")
    add("--duration", type=float, metavar="SECONDS", help="if --features does not record it")
    add("--encoder", metavar="NAME", help=f"zero-shot default: {catalog.DEFAULT_FRAME_ENCODER}")
    add("--fps", type=float, help="rows a second (default: as the run's features, or 1)")
    add("--window", type=float, metavar="SECONDS", help="how much the model sees at a time")


def run(args: argparse.Namespace) -> int:
    from tlrr_jax.inference.answers import check_request
    from tlrr_jax.readers import questions

    _check_flags(args)
    places, sentences = _videos_and_sentences(args)
    outputs = Outputs("locate", force=args.force, inputs=[args.queries])
    outputs.check(*filter(None, (args.csv, args.html)))
    library = Library(places)
    paths, is_several = library.paths, library.is_several
    pairs = questions.read_pairs(args.queries, paths, args.video) if args.own_video else []
    if pairs:
        library.keep(name for name, _ in pairs)
        sentences = [text for _, text in pairs]
    else:
        library.skip_own_clips()
        library.skip_copies()
        sentences += questions.read_sentences(args.queries) if args.queries else []
    check_request(sentences, args.top, args.min_confidence)
    if args.html:
        from tlrr_jax.report import answer_page

        answer_page.check_size(sentences)

    videos: Iterable[Video]
    if args.features:
        localizer, video = _from_features(args)
        videos = [video]
    else:
        localizer = _localizer(args, args.encoder)
        videos = library.readable(localizer.encode_each)
    answers = _answer(localizer, videos, sentences, pairs, args)

    _print_or_write(answers, localizer, is_several, outputs, args)
    if args.html:

        @functools.lru_cache(maxsize=8)
        def video_of(name: str) -> "Video":
            return video if args.features else localizer.encode(paths[name], name=name)

        outputs.write_text(args.html, answer_page.render(localizer, answers, video_of))
        _log.info("Wrote %s.", args.html)
    if args.clips:
        from tlrr_jax.exports import clip_files

        clip_files.cut_all(answers, paths, args.clips, outputs)
        _log.info(
            "Cut %d clips into %s.", sum(len(answer.moments) for answer in answers), args.clips
        )
    if args.features:
        _log.info("%s", closing_line("Searched", 1))
    else:
        _log.info("%s", library.summary("Searched", localizer.extractor.encoded))
    return 1 if library.has_unreadable else 0


def _check_flags(args: argparse.Namespace) -> None:
    if args.features and args.clips:
        raise InputError("--clips needs the video file, and --features gives only its features.")
    if args.own_video and (args.features or args.sentences or not args.queries):
        raise InputError("--own-video goes with video files, and with --queries alone.")
    if args.duration is not None and not args.features:
        raise InputError("--duration goes with --features. A video file's is measured.")
    if args.html and (args.html.suffix not in (".html", ".htm") or args.html.is_dir()):
        raise InputError(f"--html must name a .html file, not {args.html}.")
    if args.csv and args.csv.suffix.lower() in (".xlsx", ".xls", ".ods", ".srt", ".vtt", ".json"):
        raise InputError(f"--csv writes CSV, which spreadsheets open. Name {args.csv.stem}.csv.")
    if args.clips:
        files.check_writable(args.clips / "clip.mp4")


def _videos_and_sentences(args: argparse.Namespace) -> tuple[list[Path], list[str]]:
    if args.features:
        places, sentences = list[Path](), list(args.sentences)
        for sentence in sentences:
            arguments.check_sentence(sentence)
    else:
        places, sentences = arguments.places_and_sentences(
            args.video, args.sentences, has_other_sentences=bool(args.queries)
        )
    if len(sentences) > 2 and not any(" " in sentence for sentence in sentences):
        _log.info("Looking for each word apart. To ask one sentence, put it in quotation marks.")
    return places, sentences


def _answer(
    localizer: "Localizer",
    videos: Iterable["Video"],
    sentences: Sequence[str],
    pairs: Sequence[tuple[str, str]],
    args: argparse.Namespace,
) -> list["Answer"]:
    """Every sentence of every video or, given `pairs` of video and sentence, those alone."""
    from tlrr_jax.inference.answers import Answer

    locate = functools.partial(
        localizer.locate_all, top=args.top, min_confidence=args.min_confidence
    )
    if not pairs:
        return list(map(Answer, sentences, locate(videos, sentences, per_video=args.per_video)))
    asked = defaultdict(list)
    for name, sentence in pairs:
        asked[name].append(sentence)
    found = {
        (video.id, sentence): Answer(sentence, moments, video.id)
        for video in videos
        for sentence, moments in zip(asked[video.id], locate([video], asked[video.id]), strict=True)
    }
    return [found[pair] for pair in pairs if pair in found]


def _print_or_write(
    answers: Sequence["Answer"],
    localizer: "Localizer",
    is_several: bool,
    outputs: Outputs,
    args: argparse.Namespace,
) -> None:
    from tlrr_jax.exports import answer_formats

    if args.csv:
        # A byte-order mark tells Excel that this is UTF-8. Plain ASCII needs none.
        table = answer_formats.as_csv(answers, calibrated=localizer.calibrated)
        outputs.write_text(args.csv, table if table.isascii() else f"\ufeff{table}")
        _log.info(
            "Wrote %d moments to %s.", sum(len(answer.moments) for answer in answers), args.csv
        )
    if args.json:
        print(answer_formats.as_json(answers, calibrated=localizer.calibrated))
    elif not args.csv:
        print(answer_formats.as_text(answers, name_videos=is_several))
    if not localizer.calibrated:
        cause = "the run had too few labels" if args.run else "that takes a trained run"
        _log.info("Confidence was never calibrated (%s): read it as a guide.", cause)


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
    from tlrr_jax.data_prep import feature_statistics
    from tlrr_jax.readers.features import Features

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
    given = features.describe(rows.shape[1], localizer.run.model.features.space, 0)
    catalog.check_features(given, localizer.run.model.features, args.features)
    feature_statistics.check_file(args.features, args.video, localizer.run.data.statistics)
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
