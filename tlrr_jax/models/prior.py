"""`prior`: the control of `fixed_window.py` as a model. Every query gets the same spans."""

from collections.abc import Sequence

import jax.numpy as jnp
from flax import nnx

from tlrr_jax.models import contract, fixed_window
from tlrr_jax.models.contract import Arrays, Candidates, Embed, HostArrays, Queries, Recipe
from tlrr_jax.records import Query, Rows, VideoRows


class Prior(contract.Model):
    needs_video = False

    def build_layers(self, text_width: contract.TextWidth, rngs: nnx.Rngs) -> None:
        self.scores = nnx.Variable(jnp.zeros(len(fixed_window.WINDOWS)))

    def initialize(self, train: Sequence[Query], rows: VideoRows, embed: Embed) -> None:
        self.scores[...] = jnp.asarray(fixed_window.fit(train))

    def recipe(self, examples: int) -> Recipe:
        return Recipe(steps=0, batch_size=1, learning_rate=0.0)

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        return {}

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        return {}

    def predict(self, encoded: Arrays, queries: Queries, precomputed: None) -> Candidates:
        copies = len(queries.duration)
        return Candidates(
            spans=jnp.tile(fixed_window.WINDOWS, (copies, 1, 1)),
            scores=jnp.tile(self.scores[...], (copies, 1)),
        )


MODEL = Prior
