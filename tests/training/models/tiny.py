"""A model that compiles at once and has all that the loop must carry: randomness, running
statistics, a weight average and supports."""

import dataclasses
import time

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from tlrr_jax import spans
from tlrr_jax.models import contract

CLIPS = 16
WINDOWS = spans.cell_spans(np.arange(CLIPS - 3), np.arange(3, CLIPS), CLIPS)


@dataclasses.dataclass(frozen=True)
class Settings(contract.Settings):
    dropout: float = 0.1
    pause: float = 0.0  # Seconds a step, so that a test can interrupt training.


class Tiny(contract.Model):
    settings_type = Settings
    uses_supports = True

    def __init__(self, settings, features, vocabulary, *, text_width, rngs):
        super().__init__(settings, features, vocabulary, text_width=text_width, rngs=rngs)
        self.match = nnx.Param(jnp.zeros((text_width("generated"), features.width)))
        self.bias = nnx.Param(0.01 * jax.random.uniform(rngs.params(), (len(WINDOWS),)))
        self.batches_seen = nnx.BatchStat(jnp.zeros(()))

    def recipe(self, examples):
        return contract.Recipe(
            steps=40, batch_size=18, learning_rate=0.1, refit=True, averaging=0.2
        )

    def candidate_spans(self):
        return WINDOWS

    def prepare_video(self, rows, duration):
        clips = rows[np.arange(CLIPS) * len(rows) // CLIPS]
        windows = spans.coverage(WINDOWS, CLIPS) @ (clips - clips.mean(axis=0))
        return {"windows": windows.astype(np.float32), "rows": np.int32(len(rows))}

    def prepare_text(self, sentences, embed):
        return {"vector": embed("generated", sentences)}

    def logits(self, video, vectors):
        return jnp.einsum("bwd,bd->bw", video["windows"], vectors @ self.match) + self.bias

    def loss(self, batch, bank, key):
        if self.settings.pause:
            jax.debug.callback(lambda: time.sleep(self.settings.pause))
        self.batches_seen[...] += 1
        vectors = batch.queries.text["vector"]
        kept = jax.random.uniform(key, vectors.shape) >= self.settings.dropout
        targets = jax.nn.softmax(10 * spans.iou(batch.spans[:, :1], WINDOWS))
        return (
            -(targets * jax.nn.log_softmax(self.logits(batch.video, vectors * kept))).sum(1).mean()
        )

    def predict(self, encoded, queries, precomputed):
        logits = self.logits(encoded, queries.text["vector"])
        allowed = contract.may_support(queries, precomputed)
        similarity = 2 + queries.text["vector"] @ precomputed.text["vector"].T
        weights, supports = jax.lax.top_k(similarity * allowed, 1)
        return contract.Candidates(
            jnp.tile(WINDOWS, (len(logits), 1, 1)),
            logits,
            presence=logits.max(axis=1),
            supports=supports,
            support_weights=weights,
        )


MODEL = Tiny
