"""`model.text`: gives a baseline a frozen sentence encoder in place of its own word vectors.

"words" is the published form. With "sentence" the model reads one vector, from
`model.sentence_encoder`. With "tower" that vector comes from the features' own text tower, and the
model is also told how well each part of the video matches it.
"""

from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from tlrr_jax.errors import InputError
from tlrr_jax.models.contract import Embed, HostArrays, Model, TextWidth
from tlrr_jax.models.layers import l2_normalize, linear
from tlrr_jax.records import Query

Text = Literal["words", "sentence", "tower"]

_FLOOR = 1e-9  # On a variance. It keeps a still video, or one sentence said throughout, finite.


def encoder_of(model: Model, text: Text) -> str:
    if text != "tower":
        return model.settings.sentence_encoder
    if not model.features.has_text_side:
        raise InputError(
            "model.text=tower needs features with a text side. Set data.feature_space if they "
            "have one; otherwise use model.text=sentence."
        )
    return model.features.space


def refuse_unused_glove(text: Text, glove: str | None) -> None:
    if glove and text != "words":
        raise InputError(f"model.text={text} reads no word vectors: leave model.glove unset.")


class SentenceAsWord(nnx.Module):
    """Stands in for `WordVectors`: a sentence is one word, whose vector a frozen encoder gives."""

    def __init__(self, text: Text, model: Model, text_width: TextWidth) -> None:
        self.encoder = encoder_of(model, text)
        self.width = text_width(self.encoder)
        self.centre = nnx.Variable(jnp.zeros(self.width))

    def fit(self, train: Sequence[Query], embed: Embed) -> None:
        """Finds what all training sentences share, which for CLIP is most of each vector."""
        vectors = embed(self.encoder, [query.sentence for query in train])
        self.centre[...] = jnp.asarray(vectors.mean(axis=0))

    def prepare(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        """The arrays of `words.word_ids`, with vectors for ids."""
        counts = np.ones(len(sentences), np.int32)
        return {"words": embed(self.encoder, sentences)[:, None], "word_counts": counts}

    def __call__(self, vectors: Float[Array, "*words width"]) -> Float[Array, "*words width"]:
        """Centred, and with numbers of about unit size."""
        return l2_normalize(vectors - self.centre[...], _FLOOR) * self.width**0.5


def contrasts(
    rows: Float[Array, "batch time width"], real: Bool[Array, "batch time"] | None = None
) -> Float[Array, "batch time width"]:
    """How each row differs from its video's mean. Their mean square length is 1, and padding 0."""
    where = jnp.ones_like(rows[..., :1], bool) if real is None else real[..., None]
    rows = l2_normalize(rows)
    centred = (rows - rows.mean(axis=1, keepdims=True, where=where)) * where
    power = jnp.square(centred).sum(axis=2, keepdims=True).mean(axis=1, keepdims=True, where=where)
    return centred * jax.lax.rsqrt(power + _FLOOR)


class Match(nnx.Module):
    """Turns a step's match with the sentence into channels, to be added to the step's own."""

    def __init__(self, width: int, dtype: str, rngs: nnx.Rngs) -> None:
        self.channels = linear(1, width, bias=False, dtype=dtype, rngs=rngs)

    def __call__(
        self, steps: Float[Array, "batch time space"], sentence: Float[Array, "batch 1 space"]
    ) -> Float[Array, "batch time width"]:
        """Takes `contrasts` and a `SentenceAsWord`, whose product has a spread of 1 by chance."""
        return self.channels(steps @ sentence.mT)
