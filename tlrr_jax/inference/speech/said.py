"""Where a sentence is said, in its own words or in others, and how sure we are of each place."""

import bisect
import collections
import math
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from tlrr_jax.encoders.text import Embedder
from tlrr_jax.inference.answers import Moment
from tlrr_jax.inference.merging import Located
from tlrr_jax.inference.speech import phrases
from tlrr_jax.inference.speech.transcript import ENCODER, Transcript, Transcripts
from tlrr_jax.inference.teaching.marked import Marked
from tlrr_jax.run.calibration import logit, sigmoid

# The cosine from which a passage is found. About one sentence in fifteen that nobody says reaches
# it. More lines hold more chance likenesses, so it grows with each e-fold of pieces.
_BAR, _BAR_GROWTH = 0.17, 0.04
_LOWEST_BAR, _HIGHEST_BAR = 0.38, 0.6  # In any library, the latter means the same subject.
_LOGIT = 0.05  # So much more of a cosine makes the odds e times better.
_NEAR_MISS = 0.15  # A passage that falls shorter of the bar is not worth checking.
# Without quotation marks, each word of a phrase leaves this much doubt that its being said is
# what was asked for. One word is often said by chance, and four seldom are.
_DOUBT_A_WORD = 0.4


def least_cosine(pieces: int) -> float:
    return min(max(_BAR + _BAR_GROWTH * math.log(pieces), _LOWEST_BAR), _HIGHEST_BAR)


def moments(
    videos: Transcripts,
    sentence: str,
    embed: Embedder,
    marked: Marked,
    most_a_video: float = math.inf,
) -> Iterator[Moment]:
    """The likeliest first. They overlap neither each other nor a mark."""
    if not videos.ids:
        return
    transcript = videos.joined
    cues, chances = _candidates(transcript, sentence, embed)
    owners = np.searchsorted(transcript.first_cues, cues[:, 0], side="right") - 1
    taken = collections.defaultdict[str, list[tuple[float, float]]](list)
    for candidate in np.argsort(-chances, kind="stable"):
        if len(given := taken[video := videos.ids[owners[candidate]]]) >= most_a_video:
            continue
        (first, last), chance = cues[candidate].tolist(), float(chances[candidate])
        times = transcript.milliseconds[first : last + 1] / 1000
        span = marked.unmarked(video, Located(float(times.min()), float(times.max()), 1, 0, 0))
        if span is None:
            continue
        place = bisect.bisect(given, span[:2])
        if any(a < span.end and span.start < b for a, b in given[max(place - 1, 0) : place + 1]):
            continue
        given.insert(place, span[:2])
        line, score = transcript.quote(first, last), float(logit(chance))
        yield Moment(video, *span[:2], score, chance, chance, found=chance >= 0.5, line=line)


def _candidates(
    transcript: Transcript, sentence: str, embed: Embedder
) -> tuple[Int[np.ndarray, "candidates 2"], Float[np.ndarray, " candidates"]]:
    """The first and last cue of each, and the chance that it is what the sentence asks for."""
    words = phrases.words(sentence)
    exact = transcript.saying(words)
    if phrases.is_quoted(sentence):
        return exact, np.ones(len(exact))
    doubt = np.full(len(exact), _DOUBT_A_WORD ** len(words))
    if not (len(transcript.pieces) and words):
        return exact, 1 - doubt

    cosines = transcript.closeness(embed(ENCODER, [sentence])[0])
    best, bar, piece_cues = (
        cosines.max(axis=0),
        least_cosine(cosines.shape[1]),
        transcript.piece_cues,
    )
    firsts = np.flatnonzero(best >= bar - _NEAR_MISS)
    lasts = firsts + cosines[:, firsts].argmax(axis=0)
    passages = np.stack([piece_cues[firsts, 0], piece_cues[lasts, 1]], axis=1)

    # Of the lines that hold the phrase, those that are about it come first.
    pieces = np.maximum(np.searchsorted(piece_cues[:, 0], exact[:, 0], side="right") - 1, 0)
    is_inside = (piece_cues[pieces, 0] <= exact[:, 0]) & (exact[:, 0] <= piece_cues[pieces, 1])
    doubt *= 1 - is_inside * sigmoid((best[pieces] - bar) / _LOGIT)
    chances = np.concatenate([1 - doubt, sigmoid((best[firsts] - bar) / _LOGIT)])
    return np.concatenate([exact, passages]), chances
