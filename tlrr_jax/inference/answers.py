"""What `Localizer` takes and gives. Times are in seconds, on the whole video's clock."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float

from tlrr_jax.data_prep import recordings
from tlrr_jax.encoders.text import check_sentences
from tlrr_jax.errors import InputError
from tlrr_jax.records import Rows

if TYPE_CHECKING:
    from tlrr_jax.inference.speech.transcript import Transcript

MOST_MOMENTS = 10_000
KINDS = ("seen", "said")  # Of answers: from the pictures, or from the subtitles.


@dataclasses.dataclass(frozen=True, eq=False)
class Video:
    """An encoded video."""

    id: str
    rows: Rows = dataclasses.field(repr=False)  # Spread evenly over the duration.
    duration: float
    space: str
    path: Path | None = None  # The video file, if it came from one. Its drive may be unplugged.
    recording: str | None = None  # Unset: the run tells it by `id` and content.
    transcript: "Transcript | None" = dataclasses.field(default=None, repr=False)  # Its subtitles.

    @functools.cached_property
    def content(self) -> str:
        return recordings.content_digest(self.rows)


class Example(NamedTuple):
    """A stretch that shows what to look for. A still is a video of one row."""

    video: Video
    start: float
    end: float

    def checked(self, where: str = "") -> "Example":
        """Clipped to its video. `where` opens a message."""
        video, start, end = self
        if not -math.inf < start < end < math.inf or start >= video.duration or end <= 0:
            fault = f"{start:g} to {end:g} is no span of {video.id} ({video.duration:g} s)."
            raise InputError(f"{where}: {fault}" if where else fault)
        return Example(video, max(float(start), 0.0), min(float(end), video.duration))


class Mark(NamedTuple):
    """A moment that a user has judged to show a sentence, or not to."""

    video: Video
    sentence: str
    start: float
    end: float
    correct: bool = True
    line: str | None = None  # As `Moment.line`. A search finds it out, if it is unset.

    def checked(self, where: str = "") -> "Mark":
        _, start, end = Example(self.video, self.start, self.end).checked(where)
        return self._replace(start=start, end=end)


@dataclasses.dataclass(frozen=True)
class Support:
    """A labelled moment that an answer drew on."""

    sentence: str
    video: str
    start: float
    end: float
    duration: float  # Of its video.
    weight: float


@dataclasses.dataclass(frozen=True)
class Moment:
    video: str
    start: float
    end: float
    score: float  # What moments are ranked by, within a video and across videos.
    # The chance that the event is here and this span overlaps it at IoU 0.5.
    confidence: float | None = None
    # The chance that the event is in this stretch at all, if half of those asked for are.
    presence: float | None = None
    supports: tuple[Support, ...] = ()  # Heaviest first, and only those that are really alike.
    found: bool = True  # Whether the event is judged to be here, given how much was searched.
    line: str | None = None  # The subtitle line, where the answer was said and not seen.
    confirmed: bool = False  # Whether it is a moment that the user marked right.


class Answer(NamedTuple):
    sentence: str
    moments: Sequence[Moment]
    video: str | None = None  # If the sentence was asked of this video alone, among several.


@dataclasses.dataclass(frozen=True)
class ScoreMap:
    """Every candidate for one sentence, before NMS. A window is a stretch that was read."""

    windows: Float[np.ndarray, "windows 2"]  # By start.
    spans: Float[np.ndarray, "windows candidates 2"]
    scores: Float[np.ndarray, "windows candidates"]  # As `Moment.score`; -inf marks padding.
    presence: Float[np.ndarray, " windows"] | None
    # As `Moment.confidence`, where the model has one apart from its scores.
    confidence: Float[np.ndarray, "windows candidates"] | None = None


def is_found(moments: Sequence[Moment]) -> bool:
    return any(moment.found for moment in moments)


def check_request(
    sentences: Sequence[str], top: int, min_confidence: float, *, has_examples: bool = False
) -> None:
    if not sentences:
        raise InputError("Give a sentence to look for.")
    if not (has_examples and list(sentences) == [""]):
        check_sentences(sentences)
    if not 1 <= top <= MOST_MOMENTS:
        raise InputError(f"top must be from 1 to {MOST_MOMENTS:,}, not {top}.")
    if not 0 <= min_confidence <= 1:
        raise InputError(f"The least confidence must be from 0 to 1, not {min_confidence}.")
