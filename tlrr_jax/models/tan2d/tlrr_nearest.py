"""TLRR as its paper has it (Paul et al., ECCV 2022): one support, and a relation network.

The sentence only retrieves the support. 2D-TAN's map then relates each candidate to the
support's moment. The paper's supplement gives no layer sizes or training details: they are ours.
"""

import dataclasses
from collections.abc import Sequence
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.fields import Range
from tlrr_jax.models import contract
from tlrr_jax.models.contract import Bank, Batch, Candidates, Embed, HostArrays, Queries
from tlrr_jax.models.layers import linear
from tlrr_jax.models.sampling import stretch_means
from tlrr_jax.models.tan2d.map_conv import TransformedKernels
from tlrr_jax.models.tan2d.trunk import Trunk, TrunkSettings
from tlrr_jax.records import Rows, Span


@dataclasses.dataclass(frozen=True)
class NearestSettings(TrunkSettings):
    related: Annotated[int, Range(1)] = 5  # In training, the support is one of this many nearest.
    # This share of training queries gets an unrelated support, and must match no candidate.
    unrelated_share: Annotated[float, Range(0, 1)] = 0.25
    # A query that imitates a novel event may not use supports with a higher cosine than this.
    novel_similarity: float = 0.8


class TlrrNearest(Trunk):
    settings: NearestSettings
    settings_type = NearestSettings
    uses_supports = True

    def build_layers(self, text_width: contract.TextWidth, rngs: nnx.Rngs) -> None:
        self.build_trunk(rngs)
        width = self.settings.width
        self.support = linear(width, width, dtype=self.settings.dtype, rngs=rngs)
        self.rescale_init()

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        return {"sentence": embed(self.settings.sentence_encoder, sentences)}

    def prepare_support(self, rows: Rows, duration: float, span: Span) -> HostArrays:
        return {"mean": stretch_means(unit_length(rows), np.array(span) / duration)[0]}

    def loss(self, batch: Batch, bank: Bank | None, key: PRNGKeyArray) -> Float[Array, ""]:
        assert bank is not None
        similarity, allowed = self._similarity(batch.queries, bank)
        rows, unrelated = self.draw_supports(similarity, allowed, key)
        vector = self._support_vector(bank, rows, allowed.any(axis=1))
        logits = self.logits(self.encode_video(batch.video), vector)
        targets = self.targets(batch.spans) * ~unrelated[:, None]
        return optax.sigmoid_binary_cross_entropy(logits, targets).mean()

    def draw_supports(
        self,
        similarity: Float[Array, "batch supports"],
        allowed: Bool[Array, "batch supports"],
        key: PRNGKeyArray,
    ) -> tuple[Int[Array, " batch"], Bool[Array, " batch"]]:
        """Draws each query's support, and says whether it is an unrelated one.

        A related support is one of the nearest, and an unrelated one is less similar than average.
        """
        kind_key, row_key = jax.random.split(key)
        count = min(self.settings.related, similarity.shape[1])
        nearest, _ = jax.lax.top_k(jnp.where(allowed, similarity, -jnp.inf), count)
        near = allowed & (similarity >= nearest.min(axis=1, keepdims=True))
        far = allowed & ~near & (similarity < similarity.mean(axis=1, keepdims=True, where=allowed))
        unrelated = jax.random.bernoulli(kind_key, self.settings.unrelated_share, (len(far),))
        unrelated &= far.any(axis=1)
        choices = jnp.where(unrelated[:, None], far, near)
        return jax.random.categorical(row_key, jnp.where(choices, 0.0, -jnp.inf)), unrelated

    def precompute(
        self, bank: Bank | None, batch_size: int
    ) -> tuple[Bank | None, TransformedKernels | None]:
        return bank, self.map.precompute(batch_size)

    def predict(
        self, encoded: Array, queries: Queries, precomputed: tuple[Bank, TransformedKernels | None]
    ) -> Candidates:
        bank, transformed = precomputed
        similarity, allowed = self._similarity(queries, bank)
        rows, exists = jnp.where(allowed, similarity, -jnp.inf).argmax(axis=1), allowed.any(axis=1)
        logits = self.logits(encoded, self._support_vector(bank, rows, exists), transformed)
        return self.candidates(logits)._replace(
            supports=rows[:, None], support_weights=exists[:, None].astype(jnp.float32)
        )

    def _similarity(
        self, queries: Queries, bank: Bank
    ) -> tuple[Float[Array, "batch supports"], Bool[Array, "batch supports"]]:
        """The cosine of each query's sentence with each support's, and which it may use."""
        similarity = jnp.inner(queries.text["sentence"], bank.text["sentence"])
        hidden = queries.novel[:, None] & (similarity > self.settings.novel_similarity)
        return similarity, contract.may_support(queries, bank) & ~hidden

    def _support_vector(
        self, bank: Bank, rows: Int[Array, " batch"], exists: Bool[Array, " batch"]
    ) -> Float[Array, "batch width"]:
        """A support's moment passes the same frame layer as the video's rows."""
        means = jnp.asarray(bank.moment["mean"])[rows] * exists[:, None]
        return self.support(jax.nn.relu(self.frames(means)))


MODEL = TlrrNearest
