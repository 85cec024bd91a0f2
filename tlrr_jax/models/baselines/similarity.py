"""`similarity`: learns which spans to pick from how well clips match the sentence. No supports."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from tlrr_jax.fields import Range
from tlrr_jax.models import contract, proposal_map
from tlrr_jax.models.contract import Arrays, Bank, Batch, Candidates, Embed, HostArrays, Queries
from tlrr_jax.models.layers import standardize_over_time
from tlrr_jax.models.proposal_map import Decoding, HitTables
from tlrr_jax.models.sampling import sample_clips
from tlrr_jax.records import Rows
from tlrr_jax.spans import Cells

_DECAY = 1e-6  # Of the metric's weights.


@dataclasses.dataclass(frozen=True)
class Settings(contract.Settings):
    clips: Annotated[int, Range(2, 256)] = 32  # Each field is a key: --config.model.clips=64
    decoding: Decoding = "expected"
    # How far the metric may move. Larger ones memorise a few thousand labels on CLIP's features.
    metric_scale: Annotated[float, Range(0)] = 1e-3


class Similarity(contract.Model):
    settings: Settings
    settings_type = Settings

    def build_layers(self, text_width: contract.TextWidth, rngs: nnx.Rngs) -> None:
        features, zeros = self.features, nnx.initializers.zeros
        self.encoder = features.space if features.has_text_side else self.settings.sentence_encoder
        self.metric = nnx.Param(jnp.zeros((text_width(self.encoder), features.width)))
        # From two cues of a clip and its neighbours, to its scores as a start, an end and inside.
        self.scores = nnx.Conv(2, 3, kernel_size=5, kernel_init=zeros, rngs=rngs)
        self.prior = nnx.Param(jnp.zeros(4))  # On a span's length, and on touching an edge.

    @property
    def cells(self) -> Cells:
        return proposal_map.map_cells(self.settings.clips)

    def recipe(self, examples: int) -> contract.Recipe:
        return contract.Recipe(steps=600, batch_size=32, learning_rate=0.02)

    def candidate_spans(self) -> Float[np.ndarray, "cells 2"]:
        return self.cells.spans

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        """How each clip differs from the video's mean, and how fast the picture changes there."""
        clips = sample_clips(rows, self.settings.clips)
        change = np.linalg.norm(np.gradient(clips, axis=0), axis=1)
        return {"clips": clips - clips.mean(axis=0), "change": change}

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        return {"vector": embed(self.encoder, sentences)}

    def logits(self, video: Arrays, text: Arrays) -> Float[Array, "batch cells"]:
        direction = self.settings.metric_scale * text["vector"] @ self.metric[...]
        if self.features.has_text_side:  # The metric then only corrects the encoder's own.
            direction += text["vector"]
        match = jnp.einsum("bcd,bd->bc", video["clips"], direction)
        cues = standardize_over_time(jnp.stack([match, video["change"]], axis=-1))
        start, end, inside = jnp.unstack(self.scores(cues), axis=-1)
        clips, first, last = self.cells
        share = (last + 1 - first) / clips
        shape = np.stack([10 * share, np.log(share), first == 0, last == clips - 1])
        evidence = proposal_map.cell_sums(inside, self.cells) / (last + 1 - first)
        return evidence + start[:, first] + end[:, last] + self.prior[...] @ shape

    def loss(self, batch: Batch, bank: Bank | None, key: PRNGKeyArray) -> Float[Array, ""]:
        logits = self.logits(batch.video, batch.queries.text)
        penalty = _DECAY * jnp.square(self.metric[...]).sum()
        return proposal_map.map_loss(logits, batch.spans, self.cells).mean() + penalty

    def precompute(self, bank: Bank | None, batch_size: int) -> HitTables:
        return proposal_map.hit_tables(self.cells)

    def predict(self, encoded: Arrays, queries: Queries, precomputed: HitTables) -> Candidates:
        logits = self.logits(encoded, queries.text)
        return proposal_map.decode(logits, self.cells, precomputed, self.settings.decoding)


MODEL = Similarity
