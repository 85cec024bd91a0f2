"""`tlrr`: localize an event by relating the video to labelled moments of related events.

A query's supports say how its event looks, where it lies and how long it lasts. Where features
have a text side, the sentence itself says how it looks too. A small network weighs these cues,
with the video's own changes, into the proposal map. docs/model.md has the diagram.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from tlrr_jax.fields import Range
from tlrr_jax.models import clip_cues
from tlrr_jax.models.cells import Cells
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
from tlrr_jax.models.proposal_map import Decoding, Hits, decode, hit_tables, map_cells, map_loss
from tlrr_jax.models.sampling import CLIPS, choose_clips, stretch_means, unit_rows
from tlrr_jax.models.tlrr.feature_basis import FeatureBasis
from tlrr_jax.models.tlrr.network import MapNetwork
from tlrr_jax.models.tlrr.support_attention import Attention, SupportAttention
from tlrr_jax.models.zero_shot import ZeroShot, ZeroShotSettings
from tlrr_jax.records import FeatureDescription, Query, Rows, Span, VideoRows
from tlrr_jax.spans import coverage

_SUPPORTS_SHOWN = 8
_CONTEXT_CUES = 8
_NOVEL_SHARE = 0.25  # Of training queries, which are shown no support of their own event.
# With this many labels `zero_shot` counts as much as the network, and with this many not at all.
_EVEN_LABELS, _ENOUGH_LABELS = 50, 800


@dataclasses.dataclass(frozen=True)
class TlrrSettings(Settings):
    # The grid. Unset: chosen from the training moments' lengths.
    clips: Annotated[int | None, CLIPS] = None
    # How many of the closest moments a query draws on. Unset: all.
    supports: Annotated[int | None, Range(0)] = None
    text_frame_similarity: bool = True  # Used where the features have a text side.
    # How far answers follow `zero_shot` instead. Unset: the more, the fewer labels there are.
    zero_shot_share: Annotated[float | None, Range(0, 1)] = None
    decoding: Decoding = "expected"
    width: Annotated[int, Range(1)] = 24  # Of the network.


Encoded = tuple[Arrays, Arrays]  # For the network, and for `zero_shot`.


class Precomputed(NamedTuple):
    bank: Bank
    traits: Float[Array, "supports traits"]
    hits: Hits


class Advice(NamedTuple):
    """What a sentence and its supports say of an event before the video is looked at."""

    looks: list[Float[Array, "batch rank"]]
    per_clip: Float[Array, "batch clips cues"]  # Mostly on where it lies.
    per_cell: Float[Array, "batch cells cues"]  # On how long it lasts.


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
        self.direct = settings.text_frame_similarity and features.has_text_side
        self.basis = FeatureBasis(features.width)
        self.attention = SupportAttention(text_width(settings.sentence_encoder))
        self.text_mean = nnx.Variable(jnp.zeros(features.width))  # In the features' space.
        self.log_duration = nnx.Variable(jnp.zeros(()))  # The mean over training videos.
        self.log_length = nnx.Variable(jnp.zeros(()))  # The mean over their moments.
        cues = clip_cues.VIDEO_CUES + clip_cues.MATCH_CUES * (1 + 2 * self.direct) + _CONTEXT_CUES
        self.network = MapNetwork(cues, 3, self.cells.clips, settings.width, rngs=rngs)
        self.zero_shot: ZeroShot | None = nnx.data(None)
        if self.direct and settings.zero_shot_share:
            grid = ZeroShotSettings(clips=self.cells.clips)
            self.zero_shot = ZeroShot(grid, features, (), text_width=text_width, rngs=rngs)

    @property
    def cells(self) -> Cells:
        return map_cells(self.settings.clips)

    @classmethod
    def fit_settings(
        cls, settings: Any, train: Sequence[Query], features: FeatureDescription
    ) -> Any:
        clips = settings.clips or choose_clips(train, features.rows_per_second)
        share = settings.zero_shot_share
        if share is None:
            is_few = len(train) < _ENOUGH_LABELS and features.has_text_side
            share = round(1 / (1 + len(train) / _EVEN_LABELS), 2) if is_few else 0.0
        return dataclasses.replace(settings, clips=clips, zero_shot_share=share)

    def initialize(self, train: Sequence[Query], rows: VideoRows, embed: Embed) -> None:
        sentences = [query.sentence for query in train]
        self.basis.fit(list(dict.fromkeys(query.video for query in train)), rows)
        self.attention.fit(sentences, embed(self.settings.sentence_encoder, sentences))
        if self.direct:
            self.text_mean[...] = jnp.asarray(embed(self.features.space, sentences).mean(axis=0))
        durations = np.array([query.seconds for query in train])
        lengths = np.diff([query.spans[0] for query in train])[:, 0]
        lengths = np.maximum(lengths, durations / self.cells.clips / 2)
        self.log_duration[...] = jnp.asarray(np.log(durations).mean(), jnp.float32)
        self.log_length[...] = jnp.asarray(np.log(lengths).mean(), jnp.float32)

    def recipe(self, examples: int) -> Recipe:
        steps = int(np.clip(0.8 * examples, 400, 2000))
        return Recipe(steps=steps, batch_size=32, learning_rate=5e-3, refit=True, averaging=0.25)

    def optimizer(self, learning_rate: float, steps: int) -> optax.GradientTransformation:
        schedule = optax.warmup_cosine_decay_schedule(0, learning_rate, steps // 20, steps)
        return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule, weight_decay=0.1))

    def candidate_spans(self) -> Float[np.ndarray, "candidates 2"]:
        return self.cells.spans

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        clips = self.basis.clips(rows, self.cells.clips)
        scene = clips.mean(axis=0)
        video = {"scene": scene, "clips": clips - scene}
        return video | (self.zero_shot.prepare_video(rows, duration) if self.zero_shot else {})

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        vectors = embed(self.settings.sentence_encoder, sentences)
        text = {"key": self.attention.keys(sentences, vectors)}
        if self.direct:
            centred = embed(self.features.space, sentences) - np.asarray(self.text_mean.get_value())
            text["look"] = self.basis.project(centred)
        return text | (self.zero_shot.prepare_text(sentences, embed) if self.zero_shot else {})

    def prepare_support(self, rows: Rows, duration: float, span: Span) -> HostArrays:
        rows = unit_rows(rows)
        inside = stretch_means(rows, np.array(span) / duration)[0]
        return {
            # What sets the moment apart from the rest of its video, and from other videos.
            "contrast": self.basis.prototype(self.basis.project(inside - rows.mean(axis=0))),
            "look": self.basis.prototype(self.basis.clips(inside[None], 1)[0]),
        }

    def consult(self, queries: Queries, bank: Bank) -> Arrays:
        """What the supports say of each event as it is, and as if it were novel."""
        traits, novel = self._traits(bank), jnp.ones_like(queries.novel)
        return {
            name: _summary(self._attend(queries._replace(novel=flags), bank), traits)
            for name, flags in {"as_known": ~novel, "as_novel": novel}.items()
        }

    def loss(self, batch: Batch, bank: Bank | None, key: PRNGKeyArray) -> Float[Array, ""]:
        novelty_key, direction_key, dropout_key = jax.random.split(key, 3)
        shape, text = batch.queries.novel.shape, batch.queries.text
        novel = jax.random.bernoulli(novelty_key, _NOVEL_SHARE, shape)
        summary = jnp.where(novel[:, None], text["as_novel"], text["as_known"])
        # Half of the videos run backwards, so that what is learned of starts serves ends too.
        backwards = jax.random.bernoulli(direction_key, 0.5, (*shape, 1, 1))

        def turned(per_clip: Float[Array, "batch clips width"]) -> Array:
            return jnp.where(backwards, per_clip[:, ::-1], per_clip)

        video = _with_cues(batch.video | {"clips": turned(batch.video["clips"])})
        advice = self._advise(batch.queries, summary)
        advice = advice._replace(per_clip=turned(advice.per_clip))
        truth = jnp.where(backwards, 1 - batch.spans[..., ::-1], batch.spans)
        return map_loss(self._logits(video, advice, dropout_key), truth, self.cells).mean()

    def precompute(self, bank: Bank | None, batch_size: int) -> Precomputed:
        assert bank is not None
        return Precomputed(bank, self._traits(bank), hit_tables(self.cells))

    def encode_video(self, video: Arrays) -> Encoded:
        return _with_cues(video), self.zero_shot.encode_video(video) if self.zero_shot else {}

    def predict(self, encoded: Encoded, queries: Queries, precomputed: Precomputed) -> Candidates:
        (video, untrained), (bank, traits, hits) = encoded, precomputed
        attention = self._attend(queries, bank)
        logits = self._logits(video, self._advise(queries, _summary(attention, traits)), None)
        ceiling = None
        if self.zero_shot:
            its_logits, ceiling = self.zero_shot.judge(untrained, queries)
            logits += self.settings.zero_shot_share * (its_logits - logits)
        shown = min(_SUPPORTS_SHOWN, len(bank.spans))
        weights, supports = jax.lax.top_k(attention.shares, shown)
        return decode(logits, self.cells, hits, self.settings.decoding)._replace(
            presence=self._presence(video, queries, bank, attention),
            presence_ceiling=ceiling,
            supports=supports,
            support_weights=weights,
        )

    def _attend(self, queries: Queries, bank: Bank) -> Attention:
        return self.attention(
            queries.text["key"],
            bank.text["key"],
            may_support(queries, bank),
            queries.novel,
            self.settings.supports,
        )

    def _traits(self, bank: Bank) -> Float[Array, "supports traits"]:
        """How each support looks; which clips it covers, starts near and ends near; its length."""
        clips = self.cells.clips
        times = (np.arange(clips) + 0.5) / clips
        near_ends = jnp.exp(-50 * (times - bank.spans.T[..., None]) ** 2)
        shares = jnp.maximum(bank.spans[:, 1] - bank.spans[:, 0], 0.5 / clips)
        length = jnp.log(shares * bank.duration)[:, None]
        places = coverage(bank.spans, clips)
        return jnp.concatenate([bank.moment["contrast"], places, *near_ends, length], axis=1)

    def _advise(self, queries: Queries, summary: Float[Array, "batch traits+1"]) -> Advice:
        """The constant factors bring each cue to a spread of about one."""
        cells = self.cells
        widths = [self.basis.rank, cells.clips, cells.clips, cells.clips, 1]
        look, *places, longer, familiarity = jnp.split(summary, np.cumsum(widths), axis=1)
        looks, longer = [look], 5 * longer
        if self.direct:
            looks += [queries.text["look"], queries.text["look"] * self.basis.damping[...] ** 2]

        times = (np.arange(cells.clips) + 0.5) / cells.clips
        duration = jnp.log(queries.duration[:, None])
        per_clip = jnp.broadcast_arrays(
            *(8 * place for place in places),
            2 * times - 1,
            (2 * times - 1) ** 2,
            longer,
            4 * familiarity - 2.5,
            2 * (duration - self.log_duration[...]),
        )
        length = np.log(np.diff(cells.spans)[:, 0]) + duration - self.log_length[...]
        per_cell = 3 * jnp.stack([length, length**2, length * longer], axis=-1)
        return Advice(looks, jnp.stack(per_clip, axis=-1), per_cell)

    def _logits(
        self, video: Arrays, advice: Advice, key: PRNGKeyArray | None
    ) -> Float[Array, "batch cells"]:
        clips, scene, alike = video["clips"], video["scene"], video["alike"]
        matches = [clip_cues.match_cues(clips, scene, alike, look) for look in advice.looks]
        per_clip = jnp.concatenate([video["cues"], *matches, advice.per_clip], axis=-1)
        return self.network(per_clip, advice.per_cell, self.cells, key)

    def _presence(
        self, video: Arrays, queries: Queries, bank: Bank, attention: Attention
    ) -> Float[Array, " batch"]:
        """The best match of any stretch, with the video's scene left in so that videos compare."""
        look = queries.text["look"] if self.direct else attention.weights @ bank.moment["look"]
        clips = clip_cues.unit(video["clips"] + video["scene"][:, None])
        match = jnp.einsum("bcd,bd->bc", clips, clip_cues.unit(look))
        return clip_cues.smoothed_peak(match, 1 / 20) * self.basis.rank**0.5 - 2


def _summary(
    attention: Attention, traits: Float[Array, "supports traits"]
) -> Float[Array, "batch traits+1"]:
    return jnp.concatenate([attention.weights @ traits, attention.familiarity[:, None]], axis=1)


def _with_cues(video: Arrays) -> Arrays:
    alike = clip_cues.likeness(video["clips"])
    cues = clip_cues.video_cues(video["clips"], alike)
    return {"scene": video["scene"], "clips": video["clips"], "alike": alike, "cues": cues}


MODEL = Tlrr
