"""Attention from a query to the labelled moments whose sentences are related to it.

The weights are those of ridge regression from sentences to moments. Unlike a softmax, they may be
negative: "opens a box" adds the supports of "opens a door" and "holds a box", and takes away
those of "holds a door". What many supports share counts once, and a rare word counts most.
"""

import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from tlrr_jax.models.sampling import unit_rows

_WORDING_WIDTH = 128
_RIDGE = 5.0
_SAME_EVENT = 0.5  # Sentences with a higher cosine are hidden from a query that imitates novelty.


class Attention(NamedTuple):
    weights: Float[Array, "batch supports"]  # They sum to 0: a query is told what sets it apart.
    shares: Float[Array, "batch supports"]  # Of the positive weight, to show a user.
    familiarity: Float[Array, " batch"]  # The cosine with the closest support's sentence.


class SupportAttention(nnx.Module):
    """Holds statistics of the training sentences and nothing per support, so the bank can grow."""

    def __init__(self, sentence_width: int) -> None:
        width = sentence_width + _WORDING_WIDTH
        self.mean = nnx.Variable(jnp.zeros(width))
        self.precision = nnx.Variable(jnp.eye(width))

    def fit(self, sentences: Sequence[str], vectors: Float[np.ndarray, "sentences width"]) -> None:
        self.mean[...] = jnp.asarray(_described(sentences, vectors).mean(axis=0))
        keys = self.keys(sentences, vectors).astype(np.float64)
        scatter = keys.T @ keys + _RIDGE * np.eye(keys.shape[1])
        self.precision[...] = jnp.asarray(np.linalg.inv(scatter / len(keys)), jnp.float32)

    def keys(
        self, sentences: Sequence[str], vectors: Float[np.ndarray, "sentences width"]
    ) -> Float[np.ndarray, "sentences keys"]:
        """What a sentence means and how it is worded, against the average sentence."""
        centred = _described(sentences, vectors) - np.asarray(self.mean.get_value())
        meaning, wording = np.split(centred, [-_WORDING_WIDTH], axis=1)
        meaning /= np.maximum(np.linalg.norm(meaning, axis=1, keepdims=True), 1e-2)
        return np.concatenate([meaning, wording], axis=1) / 2**0.5

    def __call__(
        self,
        queries: Float[Array, "batch keys"],
        keys: Float[Array, "supports keys"],
        allowed: Bool[Array, "batch supports"],
        novel: Bool[Array, " batch"],
        limit: int | None,
    ) -> Attention:
        """Draws on the `limit` closest allowed supports, or without a limit, on all of them."""
        meaning = queries.at[:, -_WORDING_WIDTH:].set(0)
        weights, cosines = jnp.stack([queries @ self.precision[...], 2 * meaning]) @ keys.T
        allowed &= ~(novel[:, None] & (cosines > _SAME_EVENT))
        cosines = jnp.where(allowed, cosines, -1)
        used = allowed
        if limit is not None and limit < len(keys):
            closest = jax.lax.top_k(cosines, limit)[1]
            used &= jnp.put_along_axis(jnp.zeros_like(used), closest, True, 1, inplace=False)
        count = jnp.maximum(allowed.sum(axis=1, keepdims=True), 1)
        weights = weights * used / count
        weights -= allowed * weights.sum(axis=1, keepdims=True) / count
        positive = weights.clip(0) * used
        shares = positive / (positive.sum(axis=1, keepdims=True) + 1e-12)
        return Attention(weights, shares, jnp.where(used, cosines, 0).max(axis=1))


def _described(
    sentences: Sequence[str], vectors: Float[np.ndarray, "sentences width"]
) -> Float[np.ndarray, "sentences keys"]:
    """Adds a hash of how each sentence opens and ends, and of its length.

    Sentence encoders discard these, yet they tell where in a video an event lies: "a man ..."
    introduces someone, and "then he ..." comes later.
    """
    wording = np.zeros((len(sentences), _WORDING_WIDTH), np.float32)
    for row, sentence in zip(wording, sentences, strict=True):
        words = re.findall(r"\w+", sentence.casefold()) or [""]
        for trait in (f"^{words[0]}", f"^{words[:2]}", f"${words[-1]}", f"#{len(words) // 2}"):
            code = zlib.crc32(trait.encode(errors="replace"))
            row[code % _WORDING_WIDTH] += 1 if code >> 31 else -1
    return np.concatenate([vectors, unit_rows(wording)], axis=1)
