"""One search as a whole: which sentences are asked of which videos, and for what kind of answer."""

import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Answer, Example, Mark, Moment, ScoreMap, Video, check_request
from tlrr_jax.inference.worth_showing import worth_showing

if TYPE_CHECKING:
    from tlrr_jax.inference.localizer import Localizer


@dataclasses.dataclass(frozen=True)
class Request:
    """Checked when it is made, which is before any video is encoded."""

    sentences: Sequence[str]
    own_videos: Sequence[str] = ()  # For each sentence, the only video to ask. Empty: ask all.
    top: int = 5
    per_video: bool = False
    min_confidence: float | None = None
    every_occurrence: bool = False
    join: float = 0.0
    like: Sequence[Example] = ()
    marks: Sequence[Mark] = ()
    only: str | None = None  # One of `KINDS`, if not both.
    # What to call a search by example that has no sentence. Marks of that name are its marks.
    title: str = ""

    def __post_init__(self) -> None:
        check_request(self.sentences, self.top, self.min_confidence or 0.0)
        if not 0 <= self.join < math.inf:
            raise InputError(f"join must be 0 or more seconds, not {self.join}.")

    def answer(self, localizer: "Localizer", videos: Iterable[Video]) -> list[Answer]:
        """An answer for each sentence, unless its own video is not among `videos`."""
        if not self.own_videos:
            return list(map(Answer, self.sentences, self._ask(localizer, videos, self.sentences)))
        pairs, asked = list(zip(self.own_videos, self.sentences, strict=True)), defaultdict(list)
        for name, sentence in pairs:
            asked[name].append(sentence)
        answers = {}
        for video in videos:
            sentences = asked[video.id]
            moments = self._ask(localizer, [video], sentences)
            for sentence, own in zip(sentences, moments, strict=True):
                answers[video.id, sentence] = Answer(sentence, own, video.id)
        return [answers[pair] for pair in pairs if pair in answers]

    def shown(self, answer: Answer) -> Sequence[Moment]:
        """The moments that stand as answers in the terminal, on a page and as clips."""
        is_wanted_whole = self.every_occurrence or self.own_videos
        return answer.moments if is_wanted_whole else worth_showing(answer.moments)

    def score_map(self, localizer: "Localizer", video: Video, sentence: str) -> ScoreMap:
        return localizer.score_map(video, self._words(sentence), **self._taught)

    def _words(self, sentence: str) -> str:
        return "" if sentence == self.title else sentence

    @functools.cached_property
    def _taught(self) -> dict[str, Any]:
        marks = [mark._replace(sentence=self._words(mark.sentence)) for mark in self.marks]
        return {"like": self.like, "marks": marks}

    def _ask(
        self, localizer: "Localizer", videos: Iterable[Video], sentences: Sequence[str]
    ) -> list[list[Moment]]:
        words, least = list(map(self._words, sentences)), self.min_confidence
        taught: dict[str, Any] = self._taught | {"only": self.only}
        if self.every_occurrence:
            return localizer.find_all_of(
                videos, words, min_confidence=least, join=self.join, **taught
            )
        return localizer.locate_all(
            videos, words, self.top, min_confidence=least or 0.0, per_video=self.per_video, **taught
        )
