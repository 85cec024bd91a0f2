"""`tlrr`: localize an event by relating the video to labelled moments of related events."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from tlrr_jax.data_prep.records import NO_SPACE, FeatureDescription, Query, Rows, Span, VideoRows
from tlrr_jax.models.contract import (
    Arrays,
    Bank,
    Batch,
    Candidates,
    Embed,
    HostArrays,
    Model,
    Queries,
    Recipe,
    Settings,
    may_support,
)
from tlrr_jax.models.proposal_map import (
    Decoding,
    cell_sums,
    decode,
    hit_tables,
    map_cells,
    map_loss,
)
from tlrr_jax.models.sampling import choose_clips, sample_clips, stretch_means, unit_rows
from tlrr_jax.models.support_attention import HEADS, Supports, retrieve
from tlrr_jax.spans import coverage


@dataclasses.dataclass(frozen=True)
class TlrrSettings(Settings):
    clips: int | None = None  # The grid. Unset: chosen from the training moments' lengths.
    supports: int = 64  # How many labelled moments a query draws on.
    text_frame_similarity: bool = True  # Used where the features have a text side.
    decoding: Decoding = "expected"
    width: int = 32


def _unit(x: Array) -> Array:
    return x * jax.lax.rsqrt((x * x).sum(axis=-1, keepdims=True) + 1e-12)


class Tlrr(Model):
    settings_type = TlrrSettings
    uses_supports = True

    def __init__(
        self,
        settings: TlrrSettings,
        features: FeatureDescription,
        vocabulary: Sequence[str],
        *,
        text_width: Callable[[str], int],
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(settings, features, vocabulary, text_width=text_width, rngs=rngs)
        self.direct = settings.text_frame_similarity and features.space != NO_SPACE
        self.whitening = nnx.Variable(jnp.eye(features.width, min(features.width, 256)))
        self.sentence_mean = nnx.Variable(jnp.zeros(text_width(settings.sentence_encoder)))
        cues = 3 * (HEADS + self.direct) + HEADS + 6
        self.stem = nnx.Linear(cues, settings.width, rngs=rngs)
        self.layers = nnx.List(
            nnx.Linear(3 * settings.width, settings.width, rngs=rngs) for _ in range(4)
        )
        self.scores = nnx.Linear(settings.width, 4, rngs=rngs)
        self.length_bias = nnx.Param(jnp.zeros(settings.clips))

    @classmethod
    def fit_settings(
        cls, settings: Any, train: Sequence[Query], features: FeatureDescription
    ) -> Any:
        clips = settings.clips or choose_clips(train, features.rows_per_second)
        return dataclasses.replace(settings, clips=clips)

    def initialize(self, train: Sequence[Query], rows: VideoRows, embed: Embed) -> None:
        videos = list(dict.fromkeys(query.video for query in train))[:500]
        clips = [sample_clips(rows(video), 32) for video in videos]
        centred = np.concatenate([video - video.mean(axis=0) for video in clips])
        spectrum, basis = np.linalg.eigh(centred.T @ centred / len(centred))
        kept = slice(None, -self.whitening.shape[1] - 1, -1)
        scale = (spectrum[kept].clip(0) / max(spectrum.mean(), 1e-12) + 1) ** -0.25
        self.whitening[...] = jnp.asarray(basis[:, kept] * scale)
        sentences = embed(self.settings.sentence_encoder, [query.sentence for query in train])
        self.sentence_mean[...] = jnp.asarray(sentences.mean(axis=0))

    def recipe(self, examples: int) -> Recipe:
        return Recipe(steps=500, batch_size=32, learning_rate=4e-3, refit=True)

    def optimizer(self, learning_rate: float, steps: int) -> optax.GradientTransformation:
        return optax.adamw(optax.cosine_decay_schedule(learning_rate, steps), weight_decay=0.05)

    def candidate_spans(self) -> Float[np.ndarray, "candidates 2"]:
        return map_cells(self.settings.clips).spans

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        clips = sample_clips(rows, self.settings.clips)
        return {"clips": (clips - clips.mean(axis=0)) @ np.asarray(self.whitening[...])}

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        vectors = embed(self.settings.sentence_encoder, sentences)
        text = {"sentence": unit_rows(vectors - np.asarray(self.sentence_mean[...]))}
        if self.direct:
            text["direct"] = embed(self.features.space, sentences) @ np.asarray(self.whitening[...])
        return text

    def prepare_support(self, rows: Rows, duration: float, span: Span) -> HostArrays:
        rows = unit_rows(rows)
        inside = stretch_means(rows, np.array(span) / duration)[0] - rows.mean(axis=0)
        return {"inside": unit_rows(inside @ np.asarray(self.whitening[...]))}

    def loss(self, batch: Batch, bank: Bank | None, key: PRNGKeyArray) -> Float[Array, ""]:
        assert bank is not None
        novel = jax.random.bernoulli(key, 0.5, batch.queries.novel.shape)
        queries = batch.queries._replace(novel=novel)
        logits, _, _ = self._score(batch.video, queries, bank)
        return map_loss(logits, batch.spans, map_cells(self.settings.clips)).mean()

    def predict(self, encoded: PyTree, queries: Queries, precomputed: PyTree) -> Candidates:
        logits, presence, supports = self._score(encoded, queries, precomputed)
        return decode(
            logits,
            map_cells(self.settings.clips),
            hit_tables(map_cells(self.settings.clips)),
            self.settings.decoding,
        )._replace(
            presence=presence, supports=supports.rows, support_weights=supports.weights[:, 1]
        )

    def _score(self, video: Arrays, queries: Queries, bank: Bank) -> tuple[Array, Array, Supports]:
        cells = map_cells(self.settings.clips)
        clips = _unit(video["clips"])
        supports = retrieve(
            queries.text["sentence"] @ bank.text["sentence"].T,
            may_support(queries, bank) & (self.settings.supports > 0),
            queries.novel,
            max(self.settings.supports, 1),
        )
        probes = supports.weights @ bank.moment["inside"][supports.rows]
        if self.direct:
            probes = jnp.concatenate([probes, queries.text["direct"][:, None]], axis=1)
        similarity = jnp.einsum("bcd,bpd->bcp", clips, _unit(probes)) * 8
        standard = jax.nn.standardize(similarity, axis=1)
        alike = clips @ clips.mT
        where = supports.weights @ coverage(bank.spans[supports.rows], cells.clips)
        change = 1 - jnp.diagonal(alike, 1, axis1=1, axis2=2)
        position = jnp.linspace(-1, 1, cells.clips)
        others = jnp.broadcast_arrays(
            jnp.pad(change, ((0, 0), (1, 0))),
            jnp.pad(change, ((0, 0), (0, 1))),
            position,
            position**2,
            supports.similarity[:, :1],
            jnp.log(queries.duration[:, None] / 60),
        )
        cues = [similarity, standard, jax.nn.softmax(5 * alike) @ standard, where.mT]
        hidden = self.stem(jnp.concatenate([*cues, jnp.stack(others, axis=-1)], axis=-1))
        for depth, layer in enumerate(self.layers):
            reach = 2**depth
            padded = jnp.pad(hidden, ((0, 0), (reach, reach), (0, 0)))
            taps = [padded[:, : cells.clips], hidden, padded[:, 2 * reach :]]
            hidden += nnx.gelu(layer(jnp.concatenate(taps, axis=-1)))
        start, end, inside, _ = jnp.moveaxis(self.scores(hidden), -1, 0)
        logits = start[:, cells.first] + end[:, cells.last] + cell_sums(inside, cells) / 4
        logits += self.length_bias[cells.last - cells.first]
        return logits, similarity[..., -1].max(axis=1), supports


MODEL = Tlrr
