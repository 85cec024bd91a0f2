"""The one way from annotations and features, or a folder of videos, to checked queries.

Training, evaluation, `add-supports` and `export` all come through here. In order: read the
queries, find or extract each video's features, settle durations, clip the spans, identify the
recordings, and store the features in TFDS.

A named dataset's queries come out of TFDS, already split. A user's own rows can only be split once
their features have shown which videos are copies, so they pass through TFDS last.
"""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tlrr_jax import digests
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import (
    blank,
    datasets,
    feature_statistics,
    generated,
    matching,
    recordings,
    splitting,
)
from tlrr_jax.data_prep.clipping import clip_to_videos
from tlrr_jax.data_prep.recordings import Expected
from tlrr_jax.data_prep.store import Store, StoredVideos
from tlrr_jax.encoders import catalog
from tlrr_jax.errors import InputError
from tlrr_jax.readers import names
from tlrr_jax.readers.annotations.timecode import Clock, ClockOf
from tlrr_jax.readers.features import Features
from tlrr_jax.records import (
    TRAIN,
    VAL,
    Corpus,
    FeatureDescription,
    FeatureStatistics,
    Query,
    VideoRows,
)
from tlrr_jax.video import container, extraction, feature_files, finding

_log = logging.getLogger(__name__)


class Labels(NamedTuple):
    """Annotations that have been matched with their features."""

    queries: list[Query]  # Clipped to their videos, and with their recordings.
    rejected: list[Query]  # The same of the rows marked wrong.
    unusable: list[Query]  # Faulty, or without features.
    counts: dict[str, int]  # Of rows clipped, dropped and skipped.
    features: Features
    description: FeatureDescription
    statistics: FeatureStatistics


def load_corpus(
    data: DataConfig,
    seed: int,
    expected: Expected | None = None,
    *,
    trained: set[str] | None = None,
) -> Corpus:
    """The split dataset, with its rows in TFDS. For `trained`, see `splitting.assign`."""
    with open_labels(data, expected) as labels:
        queries = splitting.assign(
            labels.queries + labels.rejected, data, seed, unusable=labels.unusable, trained=trained
        )
        videos = {query.video for query in queries}
        stored = Store(data.cache).videos(labels.features, videos, labels.description.width)
    return dataclasses.replace(
        _corpus(data, queries, stored, labels.description, labels.counts),
        generated=data.dataset == generated.NAME or labels.features.generated,
        statistics=labels.statistics,
    )


def load_blank_corpus(
    data: DataConfig,
    seed: int,
    expected: Expected | None = None,
    *,
    trained: set[str] | None = None,
) -> Corpus:
    """The same from annotations alone, for a model that needs no video. Every row is zero."""
    queries, counts = _split_annotations(data, seed, trained)
    description = expected.features if expected else blank.description(data)
    rows = blank.rows(queries, description)
    return _corpus(data, queries, rows, dataclasses.replace(description, blank=True), counts)


def load_queries(data: DataConfig, seed: int) -> list[Query]:
    """`load_corpus`'s true queries. No features are stored, nor without `data.features` read."""
    if data.features:
        with open_labels(data) as labels:
            return splitting.assign(labels.queries, data, seed, unusable=labels.unusable)
    return [query for query in _split_annotations(data, seed)[0] if query.correct]


def read_annotated(
    data: DataConfig, videos: Collection[str] = (), clock_of: ClockOf | None = None
) -> list[Query]:
    """The queries, none clipped or dropped yet. For the other arguments, see `datasets.read`."""
    if data.dataset == datasets.CUSTOM:
        return datasets.read(data, videos, clock_of)
    return Store(data.cache).queries(data)


@contextlib.contextmanager
def open_labels(data: DataConfig, expected: Expected | None = None) -> Iterator[Labels]:
    """Every step before the split. The features stay open within the block."""
    place = datasets.find_features(data)
    annotated, features_path = None, place
    if finding.is_video_folder(place):
        annotated, available, features_path = _extract(data, place, expected)
    with Features(features_path) as features:
        space = features.space(data.feature_space)
        if annotated is None:
            annotated = available = read_annotated(data, features.ids)
        available = matching.keep_available(
            available, features.find, features.ids, place, skip_missing=data.skip_missing
        )
        summaries = matching.summarize(available, features)
        timed = matching.with_durations(available, summaries, place, data.rows_per_second)
        queries, counts = clip_to_videos(timed)
        contents = {video: summary.content for video, summary in summaries.items()}
        queries = recordings.identify(queries, contents, expected.recordings if expected else None)

        rate = matching.usual_rate(queries, summaries)
        if data.dataset == datasets.CUSTOM and not data.mixed_rates:
            matching.check_coverage(queries, summaries, place)
        description = features.describe(summaries[queries[0].video].width, space, rate)
        statistics = feature_statistics.measure(features, summaries)
        if expected:
            catalog.check_features(description, expected.features, place)
            # A file that records its encoder has just proved more than statistics can.
            if expected.statistics and not features.recorded_space:
                feature_statistics.check(statistics, expected.statistics, place)
            if not (data.mixed_rates or all(video.duration for video in summaries.values())):
                stated = features.fps or data.rows_per_second
                _check_rate(rate, expected.features.rows_per_second, stated, place)
        skipped = _left_out(annotated, available)
        counts["videos_skipped"] = len({query.video for query in skipped})
        counts["queries_skipped"] = len(skipped)
        right, wrong = splitting.right_and_wrong(queries)
        if not right:
            raise InputError(f"Every row of {data.annotations} that fits {place} is marked wrong.")
        unusable = _left_out(annotated, queries)
        yield Labels(right, wrong, unusable, counts, features, description, statistics)


def _extract(
    data: DataConfig, folder: str, expected: Expected | None
) -> tuple[list[Query], list[Query], str]:
    """All the annotations, those whose video is in the folder, and a cached file of its features.

    The annotations come first, so that a faulty row or a missing video stops it before the work.
    """
    videos = finding.find_videos([Path(folder).expanduser()])
    find = names.Finder(videos)

    @functools.cache
    def clock_of(video: str) -> Clock:
        if (id_ := find(video)) is None:
            raise InputError(f"{folder} has no video {video!r}.{names.suggestion(video, videos)}")
        return container.read_timecode(videos[id_])

    annotated = _following_renames(read_annotated(data, videos, clock_of), videos, find)
    queries = matching.keep_available(
        annotated, find, videos, folder, skip_missing=data.skip_missing
    )
    used = set(map(find, {query.video for query in queries}))
    if expected:
        extractor = extraction.Extractor.like(expected.features, expected.encoders)
    else:
        extractor = extraction.Extractor.of_space(data.feature_space)
    wanted = {id_: path for id_, path in videos.items() if id_ in used}
    file = feature_files.cached_feature_file(wanted, extractor, skip_unreadable=data.skip_missing)
    return annotated, queries, str(file)


def _following_renames(
    queries: list[Query], videos: Mapping[str, Path], find: names.Finder
) -> list[Query]:
    """A mark that gives its file's fingerprint goes to that file, whatever it is called now."""

    @functools.cache
    def fingerprint(id_: str) -> str:
        with contextlib.suppress(InputError):  # Encoding will say why, if the video is needed.
            return extraction.stamp(videos[id_])
        return ""

    def current(video: str, wanted: str, where: str) -> str:
        named = find(video) if wanted else None
        if not wanted or (named and fingerprint(named) == wanted):
            return video
        renamed = next((id_ for id_ in videos if fingerprint(id_) == wanted), None)
        if named and not renamed:
            raise InputError(f"{where}: {names.another_file(video)}")
        return renamed or video

    return [
        query
        if (video := current(query.video, query.fingerprint, query.where)) == query.video
        else dataclasses.replace(query, video=video, recording="")
        for query in queries
    ]


def _split_annotations(
    data: DataConfig, seed: int, trained: set[str] | None = None
) -> tuple[list[Query], dict[str, int]]:
    """Without features, only its name tells which recording a video is."""
    annotated = read_annotated(data)
    queries, counts = clip_to_videos(annotated)
    unusable = _left_out(annotated, queries)
    return splitting.assign(queries, data, seed, unusable=unusable, trained=trained), counts


def _corpus(
    data: DataConfig,
    queries: list[Query],
    rows: VideoRows,
    features: FeatureDescription,
    counts: dict[str, int],
) -> Corpus:
    """`rows` are stored in TFDS, or else blank, and then their rate is all there is to know."""
    stored = rows if isinstance(rows, StoredVideos) else None
    if data.dataset == datasets.CUSTOM:
        queries = Store(data.cache).own_queries(queries, stored.name if stored else None)
    videos = stored.digests if stored else [str(features.rows_per_second)]
    right, wrong = splitting.right_and_wrong(queries)
    return Corpus(
        splitting.by_split(right),
        rows,
        features,
        _fingerprint(queries, videos, features),
        counts | _count_leaks(right) | _count_wrong(wrong),
        rejected=tuple(wrong),
    )


def _fingerprint(queries: Sequence[Query], videos: list[str], features: FeatureDescription) -> str:
    """Stored runs resume only on the same one, so what goes into it must never change."""
    rows = [(q.id, q.video, q.sentence, q.spans, q.duration, q.split) for q in queries]
    wrong = [query.id for query in queries if not query.correct]
    return digests.of_value([rows, videos, features.space, *wrong])


def _check_rate(rate: float, trained: float, stated: float | None, place: str) -> None:
    """For features that record no duration, another rate looks the same as rows cut short."""
    known = [usual for usual in (trained, stated) if usual]
    if known and all(matching.is_another_rate(rate, usual) for usual in known):
        raise InputError(
            f"{place} has {rate:.2g} rows a second, and the run's had {trained:.2g}. If its rows "
            "cover only part of each video, extract them again. If they cover all of it, set "
            f"`data.rows_per_second` to {rate:.2g}, or extract them at the run's rate."
        )


def _left_out(annotated: Sequence[Query], kept: Sequence[Query]) -> list[Query]:
    ids = {query.id for query in kept}
    return [query for query in annotated if query.id not in ids]


def _count_wrong(wrong: Sequence[Query]) -> dict[str, int]:
    return {"rows_marked_wrong": len(wrong)} if wrong else {}


def _count_leaks(queries: Sequence[Query]) -> dict[str, int]:
    if leaked := splitting.leaked_recordings(queries, TRAIN):
        copies = sorted({query.video for query in queries if query.recording == leaked[0]})
        _log.warning(
            "%d videos are in both train and a scored set (such as %s), which can flatter scores.",
            len(leaked),
            ", the same as ".join(copies[:2]),
        )
    validated = splitting.leaked_recordings(queries, VAL)
    return {"videos_in_train_and_test": len(leaked), "videos_in_val_and_test": len(validated)}
