"""`tlrr`: localize an event by relating the video to labelled moments of related events.

Those moments are the query's supports. They say how its event looks (a prototype), where it lies
and how long it lasts. If a text encoder shares the features' space, the sentence gives prototypes
too. A small network weighs these cues, with the video's own changes, into the proposal map.
docs/model.md has the diagram.

Runs store what `prepare_text` and `prepare_support` return, so those arrays keep their names.
"""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.fields import Range
from tlrr_jax.models import clip_cues, contract, proposal_map
from tlrr_jax.models.contract import Arrays, Bank, Batch, Candidates, Embed, HostArrays, Queries
from tlrr_jax.models.layers import l2_normalize
from tlrr_jax.models.proposal_map import Decoding, HitTables
from tlrr_jax.models.sampling import CLIPS, choose_clips, stretch_means
from tlrr_jax.models.tlrr.feature_basis import FeatureBasis
from tlrr_jax.models.tlrr.network import MapNetwork
from tlrr_jax.models.tlrr.support_attention import Attention, SupportAttention
from tlrr_jax.models.zero_shot import ZeroShot, ZeroShotSettings
from tlrr_jax.records import FeatureDescription, Query, Rows, Span, VideoRows
from tlrr_jax.spans import Cells, coverage

_SUPPORTS_SHOWN = 8  # An answer names this many of its supports.
_NOVEL_SHARE = 0.25  # This share of training queries is shown no support of its own event.
# `zero_shot` counts as much as the network at the first number of labels, and not from the second.
_EVEN_LABELS, _ENOUGH_LABELS = 50, 800
_STEPS_PER_LABEL, _FEWEST_STEPS, _MOST_STEPS = 0.8, 400, 2000
_WARMUP_PARTS = 20  # The learning rate rises during the first of this many parts of training.
_SHORTEST_CLIPS = 0.5  # A shorter moment counts as this long, so that its log length is finite.
_END_SHARPNESS = 50  # A support's start and end are blurred over a tenth of the video.
# These factors and offsets bring each cue to a mean of about zero and a spread of about one.
_PLACE_GAIN, _LENGTH_GAIN, _DURATION_GAIN, _CELL_GAIN = 8, 5, 2, 3
_FAMILIARITY_GAIN, _FAMILIARITY_OFFSET, _PRESENCE_OFFSET = 4, 2.5, 2
_PRESENCE_BLUR = 1 / 20  # Presence is the best match of a stretch about this share of what is read.
# In the scan's direction, beside the sentence's own vector: what sets the event apart in its video,
# what its scenes look like, and what sets any labelled moment apart.
_LEAD_CONTRAST, _LEAD_LOOK, _LEAD_ANY_MOMENT = 0.5, 0.5, 0.5


@dataclasses.dataclass(frozen=True)
class TlrrSettings(contract.Settings):
    # How many equal clips a video is cut into. Unset: chosen from the training moments' lengths.
    clips: Annotated[int | None, CLIPS] = None
    # How many of the closest supports a query draws on. Unset: all.
    supports: Annotated[int | None, Range(0)] = None
    # Match the sentence with clips directly, if a text encoder shares the features' space.
    text_frame_similarity: bool = True
    # How far answers follow `zero_shot` instead. Unset: the more, the fewer labels there are.
    zero_shot_share: Annotated[float | None, Range(0, 1)] = None
    decoding: Decoding = "expected"
    width: Annotated[int, Range(1)] = 24  # The network's channels.


class Retrieval(NamedTuple):
    """What a query's supports say of its event.

    Attention weights sum to 0, so all but `familiarity` are differences from the average support.
    """

    prototype: Float[Array, "batch rank"]  # How the event looks.
    inside: Float[Array, "batch clips"]  # How often the supports cover each clip.
    starts: Float[Array, "batch clips"]  # How often they start near it.
    ends: Float[Array, "batch clips"]  # How often they end near it.
    log_length: Float[Array, "batch 1"]  # How long they last, in log seconds.
    familiarity: Float[Array, "batch 1"]  # The cosine with the closest support's sentence.


class ContextCues(NamedTuple):
    """The cues of each clip that do not depend on the video's features."""

    inside: Array  # A field that `Retrieval` has too is that one, rescaled.
    starts: Array
    ends: Array
    time: np.ndarray  # From -1 at the video's start to 1 at its end.
    time_squared: np.ndarray
    log_length: Array
    familiarity: Array
    log_duration: Array  # The video's, less the training videos' mean.


class CellCues(NamedTuple):
    """The terms of a log-normal prior on a cell's length, whose mean the supports can shift."""

    log_length: Array  # The cell's, less the training moments' mean.
    squared: Array
    times_retrieved: Array  # Multiplied by the supports' log length.


class Tlrr(contract.Model):
    settings: TlrrSettings
    settings_type = TlrrSettings
    uses_supports = True
    scans = True

    def build_layers(self, text_width: contract.TextWidth, rngs: nnx.Rngs) -> None:
        settings, features, clips = self.settings, self.features, self.cells.clips
        self.uses_text_space = settings.text_frame_similarity and features.has_text_side
        self.basis = FeatureBasis(features.width)
        self.attention = SupportAttention(text_width(settings.sentence_encoder))
        # Means over the training set: of sentences in the features' space, videos and moments.
        self.text_mean = nnx.Variable(jnp.zeros(features.width))
        self.log_duration = nnx.Variable(jnp.zeros(()))
        self.log_length = nnx.Variable(jnp.zeros(()))
        prototypes = 1 + len(self._text_prototypes({"look": jnp.zeros(self.basis.rank)}))
        cues = clip_cues.VIDEO_CUES + prototypes * len(clip_cues.MatchCues._fields)
        cues += len(ContextCues._fields)
        self.network = MapNetwork(cues, len(CellCues._fields), clips, settings.width, rngs=rngs)
        self.zero_shot: ZeroShot | None = nnx.data(None)
        if self.uses_text_space and settings.zero_shot_share:
            same_grid = ZeroShotSettings(clips=clips)
            self.zero_shot = ZeroShot(same_grid, features, (), text_width=text_width, rngs=rngs)

    @property
    def cells(self) -> Cells:
        return proposal_map.map_cells(contract.fitted(self.settings.clips))

    @property
    def text_space(self) -> str | None:
        return self.features.space if self.uses_text_space else None

    @classmethod
    def fit_settings(
        cls, settings: TlrrSettings, train: Sequence[Query], features: FeatureDescription
    ) -> TlrrSettings:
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
        if self.uses_text_space:
            self.text_mean[...] = jnp.asarray(embed(self.features.space, sentences).mean(axis=0))
        durations = np.array([query.seconds for query in train])
        lengths = np.diff([query.spans[0] for query in train])[:, 0]
        lengths = np.maximum(lengths, _SHORTEST_CLIPS * durations / self.cells.clips)
        self.log_duration[...] = jnp.asarray(np.log(durations).mean(), jnp.float32)
        self.log_length[...] = jnp.asarray(np.log(lengths).mean(), jnp.float32)

    def recipe(self, examples: int) -> contract.Recipe:
        steps = int(np.clip(_STEPS_PER_LABEL * examples, _FEWEST_STEPS, _MOST_STEPS))
        return contract.Recipe(steps, batch_size=32, learning_rate=5e-3, refit=True, averaging=0.25)

    def optimizer(self, learning_rate: float, steps: int) -> optax.GradientTransformation:
        rate = optax.warmup_cosine_decay_schedule(0, learning_rate, steps // _WARMUP_PARTS, steps)
        clip = optax.clip_by_global_norm(max_norm=1.0)
        return optax.chain(clip, optax.adamw(rate, weight_decay=0.1))

    def candidate_spans(self) -> Float[np.ndarray, "candidates 2"]:
        return self.cells.spans

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        """The video's mean clip, called its scene, and each clip's difference from that."""
        clips = self.basis.clips(rows, self.cells.clips)
        scene = clips.mean(axis=0)
        video = {"scene": scene, "clips": clips - scene}
        return video | (self.zero_shot.prepare_video(rows, duration) if self.zero_shot else {})

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        """Each sentence's attention "key", and as "look", its vector in the features' basis."""
        vectors = embed(self.settings.sentence_encoder, sentences)
        text = {"key": self.attention.keys(sentences, vectors)}
        if self.uses_text_space:
            centred = embed(self.features.space, sentences) - np.asarray(self.text_mean.get_value())
            text["look"] = self.basis.project(centred)
        return text | (self.zero_shot.prepare_text(sentences, embed) if self.zero_shot else {})

    def prepare_support(self, rows: Rows, duration: float, span: Span) -> HostArrays:
        """Two prototypes: "contrast" sets the moment apart from its video, "look" from all."""
        rows = unit_length(rows)
        inside = stretch_means(rows, np.array(span) / duration)[0]
        return {
            "contrast": self.basis.prototype(self.basis.project(inside - rows.mean(axis=0))),
            "look": self.basis.prototype(self.basis.clips(inside[None], 1)[0]),
        }

    def consult(self, queries: Queries, bank: Bank) -> Arrays:
        """Two retrievals for each query: as it is ("seen_*"), and as if novel ("novel_*")."""
        profiles, always = self._profiles(bank), jnp.ones_like(queries.novel)
        arrays: Arrays = {}
        for case, novel in ("seen", ~always), ("novel", always):
            retrieval = _retrieve(self._attend(queries._replace(novel=novel), bank), profiles)
            arrays |= {f"{case}_{name}": array for name, array in retrieval._asdict().items()}
        return arrays

    def loss(self, batch: Batch, bank: Bank | None, key: PRNGKeyArray) -> Float[Array, ""]:
        novelty_key, direction_key, dropout_key = jax.random.split(key, 3)
        shape, text = batch.queries.novel.shape, batch.queries.text
        novel = jax.random.bernoulli(novelty_key, _NOVEL_SHARE, shape)[:, None]
        retrieval = Retrieval._make(
            jnp.where(novel, text[f"novel_{name}"], text[f"seen_{name}"])
            for name in Retrieval._fields
        )
        # Half of the videos run backwards, so that what is learned of starts serves ends too.
        backwards = jax.random.bernoulli(direction_key, p=0.5, shape=(*shape, 1, 1))

        def flip_time(per_clip: Float[Array, "batch clips width"]) -> Array:
            return jnp.where(backwards, per_clip[:, ::-1], per_clip)

        video = _with_cues(batch.video | {"clips": flip_time(batch.video["clips"])})
        context, per_cell = self._query_cues(batch.queries, retrieval)
        per_clip = self._clip_cues(video, text, retrieval, flip_time(context))
        logits = self.network(per_clip, per_cell, self.cells, dropout_key)
        truth = jnp.where(backwards, 1 - batch.spans[..., ::-1], batch.spans)
        return proposal_map.map_loss(logits, truth, self.cells).mean()

    def precompute(self, bank: Bank | None, batch_size: int) -> tuple[Bank, Arrays, HitTables]:
        assert bank is not None
        return bank, self._profiles(bank), proposal_map.hit_tables(self.cells)

    def encode_video(self, video: Arrays) -> tuple[Arrays, Arrays]:
        """What the network needs of a video, and what `zero_shot` does."""
        return _with_cues(video), self.zero_shot.encode_video(video) if self.zero_shot else {}

    def predict(
        self,
        encoded: tuple[Arrays, Arrays],
        queries: Queries,
        precomputed: tuple[Bank, Arrays, HitTables],
    ) -> Candidates:
        (video, zero_shot_video), (bank, profiles, hits) = encoded, precomputed
        attention = self._attend(queries, bank)
        retrieval = _retrieve(attention, profiles)
        context, per_cell = self._query_cues(queries, retrieval)
        per_clip = self._clip_cues(video, queries.text, retrieval, context)
        logits = self.network(per_clip, per_cell, self.cells, None)
        if self.zero_shot:
            zero_shot_logits = self.zero_shot.logits(zero_shot_video, queries)
            logits += contract.fitted(self.settings.zero_shot_share) * (zero_shot_logits - logits)
        weights, supports = jax.lax.top_k(attention.shares, min(_SUPPORTS_SHOWN, len(bank.spans)))
        return proposal_map.decode(logits, self.cells, hits, self.settings.decoding)._replace(
            presence=self._presence(video, bank, attention),
            supports=supports,
            support_weights=weights,
        )

    def lead(
        self, queries: Queries, precomputed: tuple[Bank, Arrays, HitTables]
    ) -> Float[Array, "batch width"]:
        bank = precomputed[0]
        weights, allowed = self._attend(queries, bank).weights, contract.may_support(queries, bank)
        direction = (
            _LEAD_CONTRAST * l2_normalize(weights @ bank.moment["contrast"])
            + _LEAD_LOOK * l2_normalize(weights @ bank.moment["look"])
            + _LEAD_ANY_MOMENT * l2_normalize(allowed @ bank.moment["contrast"])
        )
        if self.uses_text_space:
            trust = 1 - contract.fitted(self.settings.zero_shot_share)
            direction = trust * direction + l2_normalize(self._text_prototypes(queries.text)[1])
        return direction @ self.basis.directions[...].T

    @property
    def _clip_times(self) -> Float[np.ndarray, " clips"]:
        """The middle of each clip, as a fraction of the video."""
        return (np.arange(self.cells.clips) + 0.5) / self.cells.clips

    def _attend(self, queries: Queries, bank: Bank) -> Attention:
        allowed, limit = contract.may_support(queries, bank), self.settings.supports
        return self.attention(queries.text["key"], bank.text["key"], allowed, queries.novel, limit)

    def _profiles(self, bank: Bank) -> Arrays:
        """The values that attention averages into a `Retrieval`, by field, a row per support."""
        clips = self.cells.clips
        starts, ends = jnp.exp(-_END_SHARPNESS * (self._clip_times - bank.spans.T[..., None]) ** 2)
        shares = jnp.maximum(bank.spans[:, 1] - bank.spans[:, 0], _SHORTEST_CLIPS / clips)
        log_length = jnp.log(shares * bank.duration)[:, None]
        places = {"inside": coverage(bank.spans, clips), "starts": starts, "ends": ends}
        return {"prototype": bank.moment["contrast"], **places, "log_length": log_length}

    def _text_prototypes(self, text: Arrays) -> list[Array]:
        """The sentence's own vector, as it is and damped as a support's prototype is."""
        if not self.uses_text_space:
            return []
        return [text["look"], text["look"] * self.basis.damping[...] ** 2]

    def _query_cues(
        self, queries: Queries, retrieval: Retrieval
    ) -> tuple[Float[Array, "batch clips context_cues"], Float[Array, "batch cells cell_cues"]]:
        """Where the event lies and how long it lasts, before the features are looked at."""
        time, log_duration = 2 * self._clip_times - 1, jnp.log(queries.duration[:, None])
        context = ContextCues(
            inside=_PLACE_GAIN * retrieval.inside,
            starts=_PLACE_GAIN * retrieval.starts,
            ends=_PLACE_GAIN * retrieval.ends,
            time=time,
            time_squared=time**2,
            log_length=_LENGTH_GAIN * retrieval.log_length,
            familiarity=_FAMILIARITY_GAIN * retrieval.familiarity - _FAMILIARITY_OFFSET,
            log_duration=_DURATION_GAIN * (log_duration - self.log_duration[...]),
        )
        log_length = np.log(np.diff(self.cells.spans)[:, 0]) + log_duration - self.log_length[...]
        per_cell = CellCues(log_length, log_length**2, log_length * context.log_length)
        return jnp.stack(jnp.broadcast_arrays(*context), -1), _CELL_GAIN * jnp.stack(per_cell, -1)

    def _clip_cues(
        self, video: Arrays, text: Arrays, retrieval: Retrieval, context: Array
    ) -> Float[Array, "batch clips cues"]:
        """The network's input. Stored weights fix the order of the cues."""
        clips, scene, similarity = video["clips"], video["scene"], video["similarity"]
        matches = [
            jnp.stack(clip_cues.match_cues(clips, scene, similarity, prototype), axis=-1)
            for prototype in (retrieval.prototype, *self._text_prototypes(text))
        ]
        return jnp.concatenate([video["cues"], *matches, context], axis=-1)

    def _presence(self, video: Arrays, bank: Bank, attention: Attention) -> Float[Array, " batch"]:
        """The best match with the supports' look. Clips get their scene back, so videos compare."""
        event = attention.weights @ bank.moment["look"]
        clips = l2_normalize(video["clips"] + video["scene"][:, None])
        match = jnp.einsum("bcd,bd->bc", clips, l2_normalize(event))
        # A random direction's cosine has a spread of 1 / sqrt(rank).
        best_match = clip_cues.smoothed_peak(match, _PRESENCE_BLUR) * self.basis.rank**0.5
        return best_match - _PRESENCE_OFFSET


def _retrieve(attention: Attention, profiles: Arrays) -> Retrieval:
    means = {name: attention.weights @ values for name, values in profiles.items()}
    return Retrieval(**means, familiarity=attention.familiarity[:, None])


def _with_cues(video: Arrays) -> Arrays:
    clips, similarity = video["clips"], clip_cues.self_similarity(video["clips"])
    cues = clip_cues.video_cues(clips, similarity)
    return {"scene": video["scene"], "clips": clips, "similarity": similarity, "cues": cues}


MODEL = Tlrr
