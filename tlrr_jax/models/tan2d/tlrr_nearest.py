"""TLRR as its paper has it (Paul et al., ECCV 2022): one support, and a relation network.

The sentence only retrieves the support. Each candidate is related to the support's moment, and
2D-TAN's map scores the result. The paper's supplement gives no layer sizes or training details:
they are ours.
"""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.fields import Range
from tlrr_jax.models import contract
from tlrr_jax.models.contract import Arrays, Bank, Batch, Candidates, Embed, HostArrays, Queries
from tlrr_jax.models.layers import linear
from tlrr_jax.models.sampling import stretch_means
from tlrr_jax.models.tan2d.relation import Relation
from tlrr_jax.models.tan2d.trunk import Constants, Trunk, TrunkSettings, fuse
from tlrr_jax.records import FeatureDescription, Query, Rows, Span, VideoRows

_RELATED_PARTS, _MOST_RELATED = 7, 200


@dataclasses.dataclass(frozen=True)
class NearestSettings(TrunkSettings):
    # "contrast" is relation.py's. "product" multiplies candidate and support, as 2D-TAN does
    # candidate and sentence, and learns next to nothing from a few thousand labels.
    relation: Literal["contrast", "product"] = "contrast"
    # In training, the support is one of this many nearest. Unset: a seventh of all, up to 200, so
    # that the model also meets supports as far off as a novel event's.
    related: Annotated[int | None, Range(1)] = None
    # This share of training queries gets an unrelated support, and must match no candidate.
    unrelated_share: Annotated[float, Range(0, 1)] = 0.0
    # A query that imitates a novel event may not use supports with a higher cosine than this.
    novel_similarity: float = 0.8


class TlrrNearest(Trunk):
    settings: NearestSettings
    settings_type = NearestSettings
    uses_supports = True

    def build_layers(self, text_width: contract.TextWidth, rngs: nnx.Rngs) -> None:
        width, dtype = self.settings.width, self.settings.dtype
        self.relation: Relation | None = nnx.data(None)
        if self.settings.relation == "contrast":
            self.relation = Relation(self.features.width, width, dtype, rngs)
        else:
            self.build_candidates(rngs)
            self.support = linear(width, width, dtype=dtype, rngs=rngs)
        self.build_map(rngs)
        self.rescale_init()

    @classmethod
    def fit_settings(
        cls, settings: NearestSettings, train: Sequence[Query], features: FeatureDescription
    ) -> NearestSettings:
        related = settings.related or min(len(train) // _RELATED_PARTS + 1, _MOST_RELATED)
        settings = dataclasses.replace(settings, related=related)
        # The fitted relation says something from the first step, which biases must not drown.
        if settings.init == "auto" and settings.relation == "contrast":
            return dataclasses.replace(settings, init="scaled")
        return super().fit_settings(settings, train, features)

    def initialize(self, train: Sequence[Query], rows: VideoRows, embed: Embed) -> None:
        if self.relation:
            self.relation.fit(train, rows, embed, self.settings.sentence_encoder)

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        if self.relation:
            return self.relation.prepare_video(rows, self.settings.clips)
        return super().prepare_video(rows, duration)

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        return {"sentence": embed(self.settings.sentence_encoder, sentences)}

    def prepare_support(self, rows: Rows, duration: float, span: Span) -> HostArrays:
        if self.relation:
            return {"mean": self.relation.describe(rows, duration, span)}
        return {"mean": stretch_means(unit_length(rows), np.array(span) / duration)[0]}

    def encode_video(self, video: Arrays) -> Arrays:
        return video if self.relation else {"candidates": self.encode_candidates(video)}

    def loss(self, batch: Batch, bank: Bank | None, key: PRNGKeyArray) -> Float[Array, ""]:
        assert bank is not None
        similarity, allowed = self._similarity(batch.queries, bank)
        rows, unrelated = self.draw_supports(similarity, allowed, key)
        support = _moments(bank, rows, allowed.any(axis=1))
        if self.relation:
            batch = _half_backwards(batch, jax.random.fold_in(key, 2))
        fused = self._relate(self.encode_video(batch.video), support, training=True)
        logits = self.score_map(fused, None)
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
        count = min(contract.fitted(self.settings.related), similarity.shape[1])
        nearest, _ = jax.lax.top_k(jnp.where(allowed, similarity, -jnp.inf), count)
        near = allowed & (similarity >= nearest.min(axis=1, keepdims=True))
        far = allowed & ~near & (similarity < similarity.mean(axis=1, keepdims=True, where=allowed))
        unrelated = jax.random.bernoulli(kind_key, self.settings.unrelated_share, (len(far),))
        unrelated &= far.any(axis=1)
        choices = jnp.where(unrelated[:, None], far, near)
        return jax.random.categorical(row_key, jnp.where(choices, 0.0, -jnp.inf)), unrelated

    def precompute(self, bank: Bank | None, batch_size: int) -> tuple[Bank | None, Constants]:
        return bank, self.constants(batch_size)

    def predict(
        self, encoded: Arrays, queries: Queries, precomputed: tuple[Bank, Constants]
    ) -> Candidates:
        bank, constants = precomputed
        similarity, allowed = self._similarity(queries, bank)
        rows, exists = jnp.where(allowed, similarity, -jnp.inf).argmax(axis=1), allowed.any(axis=1)
        fused = self._relate(encoded, _moments(bank, rows, exists), training=False)
        return self.candidates(self.score_map(fused, constants.kernels), constants.hits)._replace(
            supports=rows[:, None], support_weights=exists[:, None].astype(jnp.float32)
        )

    def _similarity(
        self, queries: Queries, bank: Bank
    ) -> tuple[Float[Array, "batch supports"], Bool[Array, "batch supports"]]:
        """The cosine of each query's sentence with each support's, and which it may use."""
        similarity = jnp.inner(queries.text["sentence"], bank.text["sentence"])
        hidden = queries.novel[:, None] & (similarity > self.settings.novel_similarity)
        return similarity, contract.may_support(queries, bank) & ~hidden

    def _relate(
        self, encoded: Arrays, support: Float[Array, "batch inputs"], *, training: bool
    ) -> Float[Array, "cells batch width"]:
        if self.relation:
            return self.cell_means(self.relation(encoded, support, training=training))
        return fuse(encoded["candidates"], self.support(jax.nn.relu(self.frames(support))))


def _half_backwards(batch: Batch, key: PRNGKeyArray) -> Batch:
    """Reverses half of the videos. Otherwise the map learns to favour the dataset's usual place."""
    backwards = jax.random.bernoulli(key, 0.5, (len(batch.spans), 1, 1))
    clips = jnp.where(backwards, batch.video["clips"][:, ::-1], batch.video["clips"])
    motion = jnp.where(backwards[..., 0], batch.video["motion"][:, ::-1], batch.video["motion"])
    spans = jnp.where(backwards, 1 - batch.spans[..., ::-1], batch.spans)
    return batch._replace(video=batch.video | {"clips": clips, "motion": motion}, spans=spans)


def _moments(
    bank: Bank, rows: Int[Array, " batch"], exists: Bool[Array, " batch"]
) -> Float[Array, "batch inputs"]:
    return jnp.asarray(bank.moment["mean"])[rows] * exists[:, None]


MODEL = TlrrNearest
