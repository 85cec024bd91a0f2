"""One search of both pictures and subtitles: which are asked, and how the answers rank together."""

import collections
import dataclasses
import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from tlrr_jax import spans, threads
from tlrr_jax.encoders.text import Embedder
from tlrr_jax.errors import InputError, unknown
from tlrr_jax.inference import occurrences
from tlrr_jax.inference.answers import KINDS, Mark, Moment, Video
from tlrr_jax.inference.library.collection import Collection
from tlrr_jax.inference.speech import phrases, said
from tlrr_jax.inference.speech.transcript import Transcript, Transcripts
from tlrr_jax.inference.teaching import marked
from tlrr_jax.inference.teaching.marked import Marked

_SAME_IOU = 0.8  # A mark is of a line if it has that line's times.
_TURN = math.log(2)  # Each answer halves the chance of the next one of its kind going first.

# Searches the pictures of some videos for some sentences, given the marks.
Look = Callable[[Iterable[Video], Sequence[str], Sequence[Mark]], list[list[Moment]]]


class Listening:
    """Adds what is said to what a `Look` sees. Without subtitles, it changes nothing."""

    def __init__(
        self,
        embed: Embedder,
        videos: Iterable[Video],
        sentences: Sequence[str],
        marks: Sequence[Mark],
        only: str | None,
    ) -> None:
        if only not in (None, *KINDS):
            raise unknown("kind of answer", str(only), KINDS)
        self._embed, self._videos, self._sentences, self._only = embed, videos, sentences, only
        self.marks = list(map(self._with_line, marks))
        self._order: dict[str, int] = {}
        self._parts: dict[str, Transcript] = {}
        if isinstance(videos, Collection):
            self._order, self._parts = videos.positions, dict(videos.transcripts.of)
        elif isinstance(videos, Sequence):
            self._videos = list(self._noted(videos))
        else:  # They may not fit in memory together.
            self._videos = self._noted(videos)

    def best(
        self, look: Look, top: int, min_confidence: float, *, per_video: bool
    ) -> list[list[Moment]]:
        def combine(seen: list[Moment], heard: Iterator[Moment], marks: Marked) -> list[Moment]:
            heard = itertools.takewhile(lambda m: (m.confidence or 0) >= min_confidence, heard)
            groups = self._by_video(seen, heard) if per_video else [(seen, heard)]
            ranked = [moment for group in groups for moment in in_turns(*group, top)]
            return marks.confirmed(ranked) + ranked

        return self._answers(look, combine, top if per_video else math.inf)

    def every(self, look: Look, min_confidence: float | None, join: float) -> list[list[Moment]]:
        def is_wanted(moment: Moment) -> bool:
            least = min_confidence
            return moment.found if least is None else (moment.confidence or 0) >= least

        def place(moment: Moment) -> tuple[int, float]:
            return self._order[moment.video], moment.start

        def combine(seen: list[Moment], heard: Iterator[Moment], marks: Marked) -> list[Moment]:
            lines = sorted(itertools.takewhile(is_wanted, heard), key=place)
            # Lines follow each other with no gap, and each of them counts.
            groups = self._by_video(seen, occurrences.joined(lines, join, marks) if join else lines)
            ranked = [moment for group in groups for moment in in_turns(*group, None)]
            return sorted(ranked + marks.confirmed(ranked), key=place)

        return self._answers(look, combine, math.inf)

    @threads.one_for_blas()
    def _answers(
        self,
        look: Look,
        combine: Callable[[list[Moment], Iterator[Moment], Marked], list[Moment]],
        most_a_video: float,
    ) -> list[list[Moment]]:
        visible = list(filter(self._is_visible, self._sentences))
        if visible:
            sights = dict(zip(visible, look(self._videos, visible, self.marks), strict=True))
        elif isinstance(self._videos, Iterator):
            collections.deque(self._videos, maxlen=0)  # So that their subtitles are noted.
        videos, marks, answers = self._videos, marked.latest(self.marks), []
        spoken = videos.transcripts if isinstance(videos, Collection) else Transcripts(self._parts)
        for sentence in self._sentences:
            seen = sights[sentence] if self._is_visible(sentence) else None
            if seen is not None and (self._only == "seen" or not spoken.ids or not sentence):
                answers.append(seen)
                continue
            own = Marked(sentence, marks, self._order)
            heard = said.moments(spoken, sentence, self._embed, own, most_a_video)
            answers.append(combine(seen or [], heard, own))
        return answers

    def _is_visible(self, sentence: str) -> bool:
        """Quotation marks ask for the phrase alone, where there are subtitles to hold it."""
        if self._only:
            return self._only == "seen"
        return not (self._parts and phrases.is_quoted(sentence))

    def _noted(self, videos: Iterable[Video]) -> Iterator[Video]:
        of_marks = {mark.video.id: mark.video for mark in self.marks}
        for video in videos:
            # Answers and marks go by id, so a mark would settle a moment of another video.
            other = of_marks.get(video.id, video)
            if other is not video and not np.array_equal(other.rows, video.rows):
                raise InputError(f"Two videos are named {video.id!r}. Give `encode` other names.")
            self._order.setdefault(video.id, len(self._order))
            if video.transcript:
                self._parts[video.id] = video.transcript
            yield video

    def _with_line(self, mark: Mark) -> Mark:
        """A mark of an answer that was said tells nothing of what the event looks like."""
        if mark.line or not (mark.video.transcript and mark.sentence.strip()):
            return mark
        spoken = Transcripts({mark.video.id: mark.video.transcript})
        span = np.array([mark.start, mark.end])
        for moment in said.moments(spoken, mark.sentence, self._embed, Marked("", (), ())):
            if spans.iou(np.array([moment.start, moment.end]), span) >= _SAME_IOU:
                return mark._replace(line=moment.line)
        return mark

    def _by_video(
        self, seen: Iterable[Moment], heard: Iterable[Moment]
    ) -> list[tuple[Sequence[Moment], Iterable[Moment]]]:
        groups = collections.defaultdict[str, tuple[list[Moment], list[Moment]]](lambda: ([], []))
        for kind, moments in enumerate((seen, heard)):
            for moment in sorted(moments, key=lambda moment: -moment.score):
                groups[moment.video][kind].append(moment)
        return [groups[video] for video in sorted(groups, key=self._order.__getitem__)]


def in_turns(seen: Sequence[Moment], heard: Iterable[Moment], top: int | None) -> list[Moment]:
    """One ranking from two, in which neither kind can crowd the other out.

    What is found goes first, and then the likelier. The scores of the two kinds have no common
    unit, so a line gets one between those of the seen moments around it.
    """

    def merits(moments: Iterable[Moment]) -> Iterator[tuple[tuple[bool, float], Moment]]:
        for turn, moment in enumerate(moments):
            chance = 0.5 if moment.presence is None else max(moment.presence, 1e-9)
            yield (not moment.found, turn * _TURN - math.log(chance)), moment

    seen = [moment for moment in seen if not moment.confirmed]
    merged = heapq.merge(merits(seen), merits(heard), key=lambda pair: pair[0])
    ranked = [moment for _, moment in itertools.islice(merged, top)]
    if not seen:
        return ranked
    places = [place for place, moment in enumerate(ranked) if moment.line is None]
    scores = [seen[0].score + 1, *(ranked[place].score for place in places)]
    between = np.interp(range(len(ranked)), [-1, *places, len(ranked)], [*scores, scores[-1] - 1])
    return [
        moment if moment.line is None else dataclasses.replace(moment, score=float(score))
        for moment, score in zip(ranked, between, strict=True)
    ]
