"""Attention from a query to the labelled moments whose sentences are related to it.

The weights are those of ridge regression from sentences to moments. Unlike a softmax, they may be
negative: "opens a box" adds the supports of "opens a door" and "holds a box", and takes away
those of "holds a door". What many supports share counts once, and a rare word counts most.
"""

import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.models.contract import Arrays
from tlrr_jax.rewording import verbs
from tlrr_jax.rewording.captions import as_caption

_WORDING_WIDTH = 128  # If wording counts, a key ends in this many buckets of its hash.
RIDGE = 15.0
NO_VERB = 0
SAME_EVENT = 0.5  # The cosine above which two sentences are taken to describe one event.


class Attention(NamedTuple):
    weights: Float[Array, "batch supports"]  # They sum to 0 for each query.
    shares: Float[Array, "batch supports"]  # The positive weights scaled to sum to 1, for display.
    familiarity: Float[Array, " batch"]  # The cosine with the closest support's sentence.
    # False if the query has a verb that no support has. Supports that share only its nouns mislead.
    trusted: Bool[Array, "batch 1"]


class SupportAttention(nnx.Module):
    """Holds statistics of the training sentences and nothing per support, so the bank can grow.

    Args:
        limit: only this many of the closest supports keep their weight. None: all do.
    """

    def __init__(
        self, sentence_width: int, *, wording: bool = False, limit: int | None = None
    ) -> None:
        self.sentence_width, self.wording, self.limit = sentence_width, wording, limit
        width = sentence_width + _WORDING_WIDTH * wording
        self.mean = nnx.Variable(jnp.zeros(width))
        self.precision = nnx.Variable(jnp.eye(width))

    def fit(self, sentences: Sequence[str], vectors: Float[np.ndarray, "sentences width"]) -> None:
        """Stores the sentences' mean, and `n (K^T K + ridge I)^-1` for their `n` keys `K`."""
        self.mean[...] = jnp.asarray(self._with_wording(sentences, vectors).mean(axis=0))
        keys = self.keys(sentences, vectors).astype(np.float64)
        scatter = keys.T @ keys + RIDGE * np.eye(keys.shape[1])
        self.precision[...] = jnp.asarray(np.linalg.inv(scatter / len(keys)), jnp.float32)

    def keys(
        self, sentences: Sequence[str], vectors: Float[np.ndarray, "sentences width"]
    ) -> Float[np.ndarray, "sentences keys"]:
        """Each sentence's meaning and any wording, less the training mean."""
        centred = self._with_wording(sentences, vectors) - np.asarray(self.mean.get_value())
        meaning, wording = np.split(centred, [self.sentence_width], axis=1)
        return np.concatenate([unit_length(meaning, floor=1e-2), wording], axis=1) / 2**0.5

    def meanings(self, keys: Any) -> Any:
        """Vectors whose products with keys are the cosines between the sentences' meanings."""
        # A key's meaning has a squared length of one half.
        return keys * np.where(np.arange(keys.shape[1]) < self.sentence_width, np.float32(2), 0)

    def __call__(
        self,
        queries: Arrays,
        supports: Arrays,
        allowed: Bool[Array, "batch supports"],
        novel: Bool[Array, " batch"],
    ) -> Attention:
        """Weighs the supports as ridge regression does (Hoerl and Kennard, 1970).

        Regressing any values `Y` of the supports on their keys `K` predicts `w @ Y` for a query
        `q`, with

            w = K (K^T K + ridge I)^-1 q

        The inverse is that of the training keys, rescaled to the number of allowed supports. `w`
        is then centred, so that `w @ Y` says how the query differs from the average support.

        Args:
            queries: their "key", and their "verb" if verbs count.
            supports: the same of the supports.
            allowed: which supports each query may use. The others get no weight.
            novel: these queries also lose the supports of their own event.
        """
        asked, keys = queries["key"], supports["key"]
        weights, cosines = jnp.stack([asked @ self.precision[...], self.meanings(asked)]) @ keys.T
        query_verbs, support_verbs = verbs_of(queries), verbs_of(supports)
        allowed &= ~(novel[:, None] & same_event(query_verbs, support_verbs, cosines))
        knows_verb = (allowed & (query_verbs[:, None] == support_verbs)).any(axis=1)
        trusted = (knows_verb | (query_verbs == NO_VERB))[:, None]
        used = allowed
        if self.limit is not None and self.limit < len(keys):
            closest = jax.lax.top_k(jnp.where(allowed, cosines, -1), self.limit)[1]
            used &= jnp.put_along_axis(jnp.zeros_like(used), closest, True, 1, inplace=False)
        count = jnp.maximum(allowed.sum(axis=1, keepdims=True), 1)
        weights = weights * used / count
        weights -= allowed * weights.sum(axis=1, keepdims=True) / count
        positive = weights.clip(0) * used * trusted
        shares = positive / (positive.sum(axis=1, keepdims=True) + 1e-12)
        return Attention(weights, shares, (cosines * used).max(axis=1), trusted)

    def _with_wording(
        self, sentences: Sequence[str], vectors: Float[np.ndarray, "sentences width"]
    ) -> Float[np.ndarray, "sentences keys"]:
        return np.hstack([vectors, _hashed_wording(sentences)]) if self.wording else vectors


def same_event(query_verbs: Any, support_verbs: Any, cosines: Any) -> Any:
    """By the query's verb if it has one, or else by its meaning. For NumPy and JAX alike."""
    has_verb = query_verbs[:, None] != NO_VERB
    same_verb = query_verbs[:, None] == support_verbs
    return (has_verb & same_verb) | (~has_verb & (cosines > SAME_EVENT))


def verbs_of(text: Mapping[str, Any]) -> Any:
    """Where verbs do not count, it is as if no sentence had one."""
    return text.get("verb", np.full(len(text["key"]), NO_VERB, np.int32))


def verb_codes(sentences: Sequence[str]) -> Int[np.ndarray, " sentences"]:
    """A number for each sentence's first verb in any tense, or `NO_VERB` if none is recognised."""

    def code(sentence: str) -> int:
        found = verbs.find(re.findall(r"\w+", as_caption(sentence)))
        return next((zlib.crc32(verb.base.encode()) >> 1 for _, verb in found), NO_VERB)

    return np.array([code(sentence) for sentence in sentences], np.int32)


def _hashed_wording(sentences: Sequence[str]) -> Float[np.ndarray, "sentences buckets"]:
    """How each sentence opens and ends, and its length.

    Annotators' habits tie these to a place in the video: "a man ..." introduces someone, and
    "then he ..." comes later. That lifts a benchmark's score, and misleads on anyone else's words.
    """
    wording = np.zeros((len(sentences), _WORDING_WIDTH), np.float32)
    for row, sentence in zip(wording, sentences, strict=True):
        words = re.findall(r"\w+", sentence.casefold()) or [""]
        for pattern in (f"^{words[0]}", f"^{words[:2]}", f"${words[-1]}", f"#{len(words) // 2}"):
            code = zlib.crc32(pattern.encode(errors="replace"))
            row[code % _WORDING_WIDTH] += 1 if code >> 31 else -1
    return unit_length(wording)
