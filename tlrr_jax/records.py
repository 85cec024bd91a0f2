"""The records that readers produce and every later stage consumes."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Protocol

import numpy as np
from jaxtyping import Float

Span = tuple[float, float]
Rows = Float[np.ndarray, "rows width"]

TRAIN, VAL, TEST = "train", "val", "test"
SEEN, UNSEEN = "seen", "unseen"
NO_SPACE = "none"
# The feature spaces that a text encoder shares: `encoders.catalog`'s, and the quickstart's.
TEXT_SPACES = ("clip-b32", "minilm", "siglip-base", "siglip2-base", "generated")

_QVHIGHLIGHTS_CUT = re.compile(r"_\d+\.\d+_\d+\.\d+$")


@dataclasses.dataclass(frozen=True)
class Query:
    """A sentence about a video, and where it is true."""

    id: str  # FILE/VIDEO/k, for the video's k-th row in that annotation file.
    video: str
    sentence: str
    spans: tuple[Span, ...]  # In seconds; the query's own span comes first.
    duration: float | None = None  # Of the video, in seconds. Always known in a `Corpus`.
    split: str | None = None  # "train", "val" or the name of a test set.
    qid: str | None = None  # Its number in a file of Moment-DETR's format, as text.
    # Shared by all copies and cuts of one video; see `data_prep.recordings`. Default: by its name.
    recording: str = ""
    content: str | None = None  # A digest of the video's feature rows, once they have been read.
    correct: bool = True  # False if marked wrong. Readers give such rows only when asked to.
    unreviewed: bool = False  # Not `correct` only as `locate` did not find it. Nobody marked it.
    fingerprint: str = dataclasses.field(default="", compare=False)  # Of a mark's video file.
    where: str = dataclasses.field(default="", compare=False)  # File and row, for messages.
    # A message on how the times may have been misread, raised if they do not fit the video.
    time_warning: str = dataclasses.field(default="", compare=False)

    def __post_init__(self) -> None:
        if not self.recording:
            object.__setattr__(self, "recording", recording_by_name(self.video))

    @property
    def seconds(self) -> float:
        """The video's duration, where it must be known."""
        assert self.duration is not None, f"{self.id} has no duration"
        return self.duration


@dataclasses.dataclass(frozen=True)
class FeatureDescription:
    """What a video's rows are. A run only reads features of its own description."""

    width: int
    space: str  # The encoder or backbone that made the rows, or "none" if it has no name.
    rows_per_second: float  # As recorded by `tlrr extract`, else the median over videos.
    revision: str | None = None  # Of the frame encoder, if `tlrr extract` recorded it.
    blank: bool = False  # There were no features, and the model needs none: every row is zero.

    @property
    def has_text_side(self) -> bool:
        """Whether sentences can be embedded in the rows' space, and compared with them."""
        return self.space in TEXT_SPACES

    @property
    def fps(self) -> float:
        """The frame rate that gives such rows: a measured 0.98 was meant as 1."""
        rounded = float(f"{self.rows_per_second:.1g}")
        return rounded if abs(rounded / self.rows_per_second - 1) < 0.05 else self.rows_per_second


@dataclasses.dataclass(frozen=True)
class FeatureStatistics:
    """What a sample of videos' rows look like. See `data_prep.feature_statistics`."""

    videos: int
    rows: int
    length: float  # Of a typical row.
    negative_share: float  # Of the values.
    common_share: float  # Of a row's energy, what different videos have in common.
    mean: tuple[float, ...]  # These two by dimension, over rows of unit length.
    spread: tuple[float, ...]


class VideoRows(Protocol):
    def __call__(self, video: str) -> Rows:
        """The video's float32 feature rows, unsampled, spread evenly over its duration."""


@dataclasses.dataclass(frozen=True)
class Corpus:
    """A prepared dataset. Spans lie inside their videos, and every video has rows."""

    splits: Mapping[str, tuple[Query, ...]]  # Each in the annotations' order, and not empty.
    rows: VideoRows
    features: FeatureDescription
    fingerprint: str  # Changes with the annotations' and features' content, not their place.
    # How many rows were clipped, dropped or skipped, and how many videos are in two splits.
    counts: Mapping[str, int]
    generated: bool = False
    statistics: FeatureStatistics | None = None
    rejected: tuple[Query, ...] = ()  # The rows marked wrong, of any split. `splits` has none.


def recording_by_name(video: str) -> str:
    """The video's own id, but QVHighlights names the cuts of one recording `ID_START_END`."""
    return _QVHIGHLIGHTS_CUT.sub("", video)
