"""`Transcript`: the subtitles of any number of videos, as plain arrays that are quick to search."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Int8, UInt8, UInt32

from tlrr_jax.encoders import catalog
from tlrr_jax.inference.library import sketches
from tlrr_jax.inference.speech import phrases

if TYPE_CHECKING:
    from tlrr_jax.video.subtitles import Cue, Track

ENCODER = "minilm"
_WIDTH = catalog.TEXT_ENCODERS[ENCODER].width
# Meaning is encoded once for each piece, which is about a sentence. A passage is up to this many
# pieces in a row, and its vector is their sum. So passages overlap at no cost in time or room.
PASSAGE_PIECES = 3

_FEWEST_WORDS, _MOST_WORDS = 6, 14  # A piece ends with a sentence after the one, or else the other.
_PAUSE_SECONDS = 5.0  # No phrase or passage goes on across a longer one.
_SENTENCE_END = re.compile(r"[.?!…]\W*$")
_MOST_CHARACTERS = 600  # Of a piece, so that it fits the encoder.

Encode = Callable[[Sequence[str]], Float[np.ndarray, "texts width"]]


@dataclasses.dataclass(frozen=True, eq=False)
class Transcript:
    """The arrays hold counts and never positions, so videos are joined by concatenating them."""

    video_cues: Int[np.ndarray, " videos"]
    video_pieces: Int[np.ndarray, " videos"]

    milliseconds: Int[np.ndarray, "cues 2"]  # A video's tracks follow each other.
    goes_on: Bool[np.ndarray, " cues"]  # The next cue is of the same track, and follows soon.
    cue_bytes: Int[np.ndarray, " cues"]
    cue_words: Int[np.ndarray, " cues"]
    text: UInt8[np.ndarray, " bytes"]  # UTF-8.
    words: UInt32[np.ndarray, " words"]  # From `phrases.numbered`.

    pieces: Int[np.ndarray, "pieces 2"]  # The first and last cue of each, within its video.
    codes: Int8[np.ndarray, "pieces width"]  # With `scales`, their `sketches.Quantized` vectors.
    scales: Float[np.ndarray, " pieces"]
    # The lengths of the vectors of the passages that start at each piece. Infinite: there is none.
    lengths: Float[np.ndarray, "pieces passages"]

    @classmethod
    def of_video(cls, tracks: Sequence["Track"], encode: Encode | None) -> Self:
        """Without `encode`, only phrases can be found."""
        cues = [cue for track in tracks for cue in track]
        words = [phrases.words(cue.text) for cue in cues]
        goes_on = np.array([going for track in tracks for going in _goes_on(track)], bool)
        pieces, first = list[tuple[int, int]](), 0
        for track in tracks:
            own = range(first, first := first + len(track))
            # To the encoder, any two sentences of another language are alike.
            if encode and phrases.is_english([word for cue in own for word in words[cue]]):
                pieces += _pieces(own, cues, words, goes_on)
        texts = [" ".join(c.text for c in cues[a : b + 1])[:_MOST_CHARACTERS] for a, b in pieces]
        vectors = sketches.quantize(encode(texts) if encode and texts else np.zeros((0, _WIDTH)))
        bounds = np.array(pieces, np.int32).reshape(-1, 2)
        is_joined = goes_on[bounds[:-1, 1]] & (bounds[:-1, 1] + 1 == bounds[1:, 0])
        encoded = [cue.text.encode() for cue in cues]
        return cls(
            video_cues=np.array([len(cues)], np.int32),
            video_pieces=np.array([len(pieces)], np.int32),
            milliseconds=np.rint(1000 * np.array([cue[:2] for cue in cues])).astype(np.int32),
            goes_on=goes_on,
            cue_bytes=np.array(list(map(len, encoded)), np.int32),
            cue_words=np.array(list(map(len, words)), np.int32),
            text=np.frombuffer(b"".join(encoded), np.uint8),
            words=np.array([n for own in words for n in phrases.numbered(own)], np.uint32),
            pieces=bounds,
            codes=vectors.codes,
            scales=vectors.scales,
            lengths=_passage_lengths(vectors.restored(), is_joined),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """What to store. `Transcript(**arrays)` is the same value."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def of(self, video: int) -> "Transcript":
        """One video's part, without copying."""
        first, end = self.first_cues[video : video + 2]
        own, cues = slice(video, video + 1), slice(first, end)
        pieces = slice(*self._first_pieces[video : video + 2])
        return Transcript(
            *(self.video_cues[own], self.video_pieces[own]),
            *(self.milliseconds[cues], self.goes_on[cues]),
            *(self.cue_bytes[cues], self.cue_words[cues]),
            self.text[self._first_bytes[first] : self._first_bytes[end]],
            self.words[self._first_words[first] : self._first_words[end]],
            *(self.pieces[pieces], self.codes[pieces], self.scales[pieces], self.lengths[pieces]),
        )

    def quote(self, first: int, last: int) -> str:
        """The text of these cues."""
        bounds = itertools.pairwise(self._first_bytes[first : last + 2])
        return " ".join(self.text[start:end].tobytes().decode() for start, end in bounds)

    def saying(self, words: Sequence[str]) -> Int[np.ndarray, "places 2"]:
        """The first and last cue of each place where these words follow each other."""
        if not words or len(words) > len(self.words):
            return np.zeros((0, 2), int)
        numbers, starts = phrases.numbered(words), len(self.words) - len(words) + 1
        rarest = max(range(len(words)), key=lambda k: len(words[k]))  # Long words tend to be.
        places = np.flatnonzero(self.words[rarest : rarest + starts] == numbers[rarest])
        for offset, number in enumerate(numbers):
            places = places[self.words[places + offset] == number]
        ends = np.stack([places, places + len(words) - 1], axis=1)
        cues = np.searchsorted(self._first_words, ends, side="right") - 1
        first, last = self._breaks[cues].T
        return cues[first == last]

    def closeness(
        self, meaning: Float[np.ndarray, " width"]
    ) -> Float[np.ndarray, "passages pieces"]:
        """The cosine of a unit vector with each passage, by its size and its first piece."""
        products = sketches.products(sketches.Quantized(self.codes, self.scales), meaning[None])[
            :, 0
        ]
        sums = np.tile(products, (PASSAGE_PIECES, 1))
        for more in range(1, PASSAGE_PIECES):
            sums[more:, :-more] += products[more:]
        return np.divide(sums, self.lengths.T, out=sums)

    @functools.cached_property
    def first_cues(self) -> Int[np.ndarray, " starts"]:
        return _starts(self.video_cues)

    @functools.cached_property
    def _first_pieces(self) -> Int[np.ndarray, " starts"]:
        return _starts(self.video_pieces)

    @functools.cached_property
    def piece_cues(self) -> Int[np.ndarray, "pieces 2"]:
        """As `pieces`, but counted over all videos."""
        return self.pieces + np.repeat(self.first_cues[:-1], self.video_pieces)[:, None]

    @functools.cached_property
    def _first_bytes(self) -> Int[np.ndarray, " starts"]:
        return _starts(self.cue_bytes)

    @functools.cached_property
    def _first_words(self) -> Int[np.ndarray, " starts"]:
        return _starts(self.cue_words)

    @functools.cached_property
    def _breaks(self) -> Int[np.ndarray, " starts"]:
        """How many pauses and ends of tracks lie before each cue."""
        return _starts(~self.goes_on)


class Transcripts:
    """Those of a search's videos that have subtitles.

    Args:
        of: each one's transcript, by its id.
        joined: the same end to end, if that is at hand.
    """

    def __init__(self, of: Mapping[str, Transcript], joined: Transcript | None = None) -> None:
        self.of, self.ids, self._joined = of, list(of), joined

    @functools.cached_property
    def joined(self) -> Transcript:
        return self._joined or Transcript.joined(list(self.of.values()))


def _goes_on(track: "Track") -> Iterator[bool]:
    for number, cue in enumerate(track, 1):
        yield number < len(track) and track[number].start - cue.end <= _PAUSE_SECONDS


def _pieces(
    numbers: range,
    cues: Sequence["Cue"],
    words: Sequence[Sequence[str]],
    goes_on: Bool[np.ndarray, " cues"],
) -> Iterator[tuple[int, int]]:
    first, count = numbers.start, 0
    for cue in numbers:
        count += len(words[cue])
        enough = _FEWEST_WORDS if _SENTENCE_END.search(cues[cue].text) else _MOST_WORDS
        if count >= enough or not goes_on[cue]:
            if count:
                yield first, cue
            first, count = cue + 1, 0


def _passage_lengths(
    vectors: Float[np.ndarray, "pieces width"], is_joined: Bool[np.ndarray, " gaps"]
) -> Float[np.ndarray, "pieces passages"]:
    """`is_joined` says of each piece but the last whether the next goes on from it."""
    lengths = np.full((len(vectors), PASSAGE_PIECES), np.inf, np.float32)
    sums, is_whole = vectors, np.ones(len(vectors), bool)
    for more in range(PASSAGE_PIECES):
        lengths[: len(sums), more] = np.where(is_whole, np.linalg.norm(sums, axis=1), np.inf)
        sums, is_whole = sums[:-1] + vectors[more + 1 :], is_whole[:-1] & is_joined[more:]
    return lengths


def _starts(counts: np.ndarray) -> Int[np.ndarray, " starts"]:
    """Where each of some groups starts, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
