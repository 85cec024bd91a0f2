"""The app's library, and all of its calls into the search."""

import collections
import dataclasses
import logging
import os
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tlrr_jax import digests
from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Example, Mark, Moment, Video
from tlrr_jax.inference.library.index import Index
from tlrr_jax.inference.localizer import Localizer
from tlrr_jax.inference.worth_showing import worth_showing
from tlrr_jax.readers.annotations import timecode
from tlrr_jax.rewording.gist import gist
from tlrr_jax.serve.messages import Marked, Picture, Question, Stretch
from tlrr_jax.video import container

_log = logging.getLogger(__name__)
_PICTURES_KEPT = 256
_WARM_UP = "a person walks along a street"


class NoSuchVideoError(InputError):
    pass


def name_of(places: Sequence[Path]) -> str:
    """That of the one file or folder, or else of the folder that holds them all."""
    common = Path(os.path.commonpath([place.resolve() for place in places]))
    return (common.stem if common.is_file() else common.name) or "videos"


class Searcher:
    """Answers from the videos that are indexed so far, while `follow` indexes the rest.

    Args:
        marks_folder: where the marks file lies, which may name videos beside it.
    """

    def __init__(self, localizer: Localizer, places: Sequence[Path], marks_folder: Path) -> None:
        self._localizer, self._index = localizer, Index(localizer.extractor, places)
        self._name, self._marks_folder = name_of(places), marks_folder
        # Marked videos outside the library. They teach the search, and are never served.
        self._elsewhere: dict[str, Video] = {}
        self._pictures = collections.OrderedDict[str, Example]()
        self._asking, self._wanted = threading.Lock(), threading.Event()
        self._wanted.set()
        self._fault: str | None = None
        self._is_warm = self._is_closed = False

    def follow(self) -> None:
        """Indexes what is new, now and after each `refresh`, until `close` or Ctrl-C."""
        while self._wanted.wait() and not self._is_closed:
            self._fault = None
            try:
                self._warm_up()
                self._index.update()
                self._warm_up()
            except (InputError, OSError) as error:  # What is indexed can still be searched.
                self._fault = str(error)
                _log.error("%s", error)
            if not self._is_closed:
                self._wanted.clear()

    def refresh(self) -> None:
        self._wanted.set()

    def close(self) -> None:
        self._is_closed = True
        self._index.stop()
        self._wanted.set()

    def status(self) -> dict[str, Any]:
        progress = self._index.progress
        return {
            "name": self._name,
            "libraryVersion": self.version,
            "isIndexing": self._wanted.is_set(),
            "hasSubtitles": bool(self.subtitled),
            "isWarm": self._is_warm,
            "done": progress.done,
            "total": progress.total,
            "secondsLeft": progress.seconds_left,
            "skipped": self._index.skipped,
            "fault": self._fault,
        }

    @property
    def version(self) -> str:
        """Changes whenever the videos that can be searched do."""
        return digests.of_value(self._index.fingerprints)

    @property
    def ids(self) -> Sequence[str]:
        return self._index.videos.ids

    @property
    def durations(self) -> dict[str, float]:
        return self._index.videos.durations

    @property
    def subtitled(self) -> Sequence[str]:
        return self._index.videos.transcripts.ids

    def duration(self, id_: str) -> float:
        return _of_video(self.durations, id_)

    def path(self, id_: str) -> Path:
        self.duration(id_)  # A file that is listed but cannot be searched is not served.
        return _of_video(self._index.paths, id_)

    def fingerprint(self, id_: str) -> str:
        return _of_video(self._index.fingerprints, id_)

    def id_of(self, name: str, fingerprint: str) -> str | None:
        video = self._index.find(name, fingerprint, self._marks_folder)
        if video and video.id not in self.durations:
            self._elsewhere[video.id] = video
        return video.id if video else None

    def clock(self, name: str) -> timecode.Clock:
        return container.read_timecode(self.path(self.id_of(name, "") or name))

    @property
    def calibrated(self) -> bool:
        return self._localizer.calibrated

    def add_picture(self, data: bytes) -> str:
        """Encodes it, and gives the name by which a question can use it."""
        name = digests.of_bytes(data)
        with tempfile.TemporaryDirectory() as folder, self._asking:
            (file := Path(folder, "picture.png")).write_bytes(data)
            try:
                self._pictures[name] = self._localizer.example(str(file))
            except InputError as error:
                raise InputError(str(error).replace(str(file), "the dropped file")) from error
            while len(self._pictures) > _PICTURES_KEPT:
                self._pictures.popitem(last=False)
        return name

    def search(self, question: Question, marked: Sequence[Marked]) -> list[Moment]:
        """Best first, or for every occurrence by video and time."""
        videos, sentence = self._index.videos, question.sentence.strip()
        if not (sentence or question.like):
            raise InputError("Give a sentence or an example to look for.")
        if not len(videos.ids):
            return []
        marks = list(self._marks_about(sentence or question.name, marked))
        if not sentence:  # A name says what the marks are called, and is not itself searched for.
            named = (mark for mark in marks if gist(mark.sentence) == gist(question.name))
            marks = [mark._replace(sentence="") for mark in named]
        like = list(map(self._example, question.like))
        how: dict[str, Any] = {"like": like, "marks": marks, "only": question.only or None}
        with self._asking:
            if question.every:
                return self._localizer.find_all_of(videos, [sentence], join=question.join, **how)[0]
            [ranked] = self._localizer.locate_all(videos, [sentence], question.top, **how)
        others = _distinct([moment for moment in ranked if not moment.confirmed])
        return [moment for moment in ranked if moment.confirmed] + others

    def _warm_up(self) -> None:
        """Loads and compiles what a search needs, while the user is still typing."""
        if self.ids and not self._is_warm:
            self.search(Question(sentence=_WARM_UP), [])
            embed = self._localizer.run.embed
            with self._asking:
                for name in embed.revisions:  # The sentence may have come from the cache.
                    embed.encode(name, [_WARM_UP])
            self._is_warm = True

    def _marks_about(self, sentence: str, marked: Sequence[Marked]) -> Iterator[Mark]:
        """Marks with other words cannot bear on it, and their videos need not be loaded."""
        videos, words = self._index.videos, set(gist(sentence))
        for row in marked:
            if words.issuperset(gist(row.sentence)):
                is_here = row.video in videos.durations
                video = videos.named(row.video) if is_here else self._elsewhere.get(row.video)
                if video and max(row.start, 0) < min(row.end, video.duration):
                    yield Mark(video, row.sentence, row.start, row.end, row.correct).checked()

    def _example(self, given: Picture | Stretch) -> Example:
        if isinstance(given, Stretch):
            videos = self._index.videos
            video = videos[_of_video(videos.positions, given.video)]
            return Example(video, given.start, given.end).checked()
        if given.picture not in self._pictures:
            raise InputError("The app no longer has that picture. Remove it, and drop it again.")
        return self._pictures[given.picture]


def _of_video[T](by_id: Mapping[str, T], id_: str) -> T:
    if id_ not in by_id:
        raise NoSuchVideoError(f"The library has no video {id_!r}.")
    return by_id[id_]


def _distinct(ranked: Sequence[Moment]) -> list[Moment]:
    """Those that `locate` would print, and then as not found the rest, all without repeats."""
    kept: list[Moment] = []
    for moment in worth_showing(ranked) + [dataclasses.replace(m, found=False) for m in ranked]:
        if not any(_overlap(moment, better) for better in kept):
            kept.append(moment)
    return kept


def _overlap(moment: Moment, other: Moment) -> bool:
    """Whether someone who has watched the other would see little that is new."""
    shared = min(moment.end, other.end) - max(moment.start, other.start)
    shorter = min(moment.end - moment.start, other.end - other.start)
    is_one_kind = (moment.line is None) == (other.line is None)
    return moment.video == other.video and is_one_kind and shared > shorter / 2
