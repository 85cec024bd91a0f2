"""`tlrr`: localize an event by relating the video to labelled moments of related events.

Those moments are the query's supports. They say how its event looks (a prototype) and how long it
lasts. If a text encoder shares the features' space, the sentence gives prototypes too. A small
network weighs these cues, with the video's own changes, into the proposal map.
docs/model.md has the diagram.

Runs store what `prepare_text` and `prepare_support` return, so those arrays keep their names.
"""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tlrr_jax.encoders.text import as_prompts
from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.fields import Range
from tlrr_jax.models import clip_cues, contract, proposal_map
from tlrr_jax.models.contract import Arrays, Bank, Batch, Candidates, Embed, HostArrays, Queries
from tlrr_jax.models.layers import l2_normalize
from tlrr_jax.models.proposal_map import Decoding, HitTables
from tlrr_jax.models.sampling import CLIPS, choose_clips, stretch_means
from tlrr_jax.models.tlrr import augmentation, query_cues
from tlrr_jax.models.tlrr.feature_basis import FeatureBasis
from tlrr_jax.models.tlrr.network import MapNetwork
from tlrr_jax.models.tlrr.support_attention import NO_VERB, Attention, SupportAttention, verb_codes
from tlrr_jax.models.zero_shot import ZeroShot, ZeroShotSettings
from tlrr_jax.records import FeatureDescription, Query, Rows, Span, VideoRows
from tlrr_jax.spans import Cells

_SUPPORTS_SHOWN = 8  # An answer names this many of its supports.
_NOVEL_SHARE = 0.25  # This share of training queries is shown no support of its own event.
# `zero_shot` counts as much as the network at this many labels, and never less than this share.
_EVEN_LABELS, _LEAST_ZERO_SHOT = 150, 0.2
_ROTATED_SHARE = 0.12  # Of training videos. It teaches that an event may begin or end at a cut.
_STEPS_PER_LABEL, _FEWEST_STEPS, _MOST_STEPS = 0.8, 400, 2000
_OVERFITTED_LABELS = 400  # With fewer, the network overfits, and an early step may well be best.
_WARMUP_PARTS = 20  # The learning rate rises during the first of this many parts of training.
_ONE_LOOK_GAIN = 10  # Brings that cue to a spread of about one.
_PRESENCE_OFFSET = 2  # Brings presence to a mean of about zero.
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
    any_moment: bool = True  # Also match clips with what sets any labelled moment apart.
    one_look: bool = True  # Also weigh how far a span's clips resemble each other.
    # With a text side, ignore the closest supports if none has the query's verb. They would share
    # only its nouns, and "closes a door" is found better without those of "opens a door".
    verb_gate: bool = True
    # The next two are shortcuts, which fit a dataset's annotators rather than its videos.
    # Unset: on only without the video, so that this control gets all that words can give away.
    wording: bool | None = None  # Read sentences as written, and weigh their first and last words.
    position: bool | None = None  # Learn where in videos moments lie, overall and by supports.
    decoding: Decoding = "expected"
    width: Annotated[int, Range(1)] = 24  # The network's channels.


class Tlrr(contract.Model):
    settings: TlrrSettings
    settings_type = TlrrSettings
    uses_supports = True
    scans = True

    def build_layers(self, text_width: contract.TextWidth, rngs: nnx.Rngs) -> None:
        settings, features, clips = self.settings, self.features, self.cells.clips
        self.uses_text_space = settings.text_frame_similarity and features.has_text_side
        self.gates = settings.verb_gate and self.uses_text_space
        self.basis = FeatureBasis(features.width)
        self.attention = SupportAttention(
            text_width(settings.sentence_encoder), wording=bool(settings.wording)
        )
        # Means over the training set: of sentences in the features' space, videos and moments.
        self.text_mean = nnx.Variable(jnp.zeros(features.width))
        self.log_duration = nnx.Variable(jnp.zeros(()))
        self.log_length = nnx.Variable(jnp.zeros(()))
        prototypes = 1 + settings.any_moment + 2 * self.uses_text_space
        per_clip = clip_cues.VIDEO_CUES + prototypes * len(clip_cues.MatchCues._fields)
        per_clip += query_cues.count_per_clip(position=bool(settings.position))
        per_cell = query_cues.PER_CELL + settings.one_look
        self.network = MapNetwork(per_clip, per_cell, clips, settings.width, rngs=rngs)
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
            share = max(round(1 / (1 + len(train) / _EVEN_LABELS), 2), _LEAST_ZERO_SHOT)
            share *= features.has_text_side and settings.use_video
        unset = (name for name in ("wording", "position") if getattr(settings, name) is None)
        shortcuts: dict[str, Any] = dict.fromkeys(unset, not settings.use_video)
        return dataclasses.replace(settings, clips=clips, zero_shot_share=share, **shortcuts)

    def initialize(self, train: Sequence[Query], rows: VideoRows, embed: Embed) -> None:
        sentences = [query.sentence for query in train]
        self.basis.fit(list(dict.fromkeys(query.video for query in train)), rows)
        self.attention.fit(sentences, self.meanings(sentences, embed))
        if self.uses_text_space:
            self.text_mean[...] = jnp.asarray(
                self._vectors(self.features.space, sentences, embed).mean(axis=0)
            )
        durations = np.array([query.seconds for query in train])
        lengths = np.diff([query.spans[0] for query in train])[:, 0]
        lengths = np.maximum(lengths, query_cues.SHORTEST_CLIPS * durations / self.cells.clips)
        self.log_duration[...] = jnp.asarray(np.log(durations).mean(), jnp.float32)
        self.log_length[...] = jnp.asarray(np.log(lengths).mean(), jnp.float32)

    def recipe(self, examples: int) -> contract.Recipe:
        steps = int(np.clip(_STEPS_PER_LABEL * examples, _FEWEST_STEPS, _MOST_STEPS))
        late_bias = 2 if examples >= _OVERFITTED_LABELS else 0
        return contract.Recipe(
            steps,
            batch_size=32,
            learning_rate=5e-3,
            refit=True,
            averaging=0.25,
            late_bias=late_bias,
        )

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
        text = {"key": self.attention.keys(sentences, self.meanings(sentences, embed))}
        if self.uses_text_space:
            centred = self._vectors(self.features.space, sentences, embed) - np.asarray(
                self.text_mean.get_value()
            )
            text["look"] = self.basis.project(centred)
        if self.gates:
            text["verb"] = verb_codes(sentences)
        return text | (self.zero_shot.prepare_text(sentences, embed) if self.zero_shot else {})

    def meanings(self, sentences: Sequence[str], embed: Embed) -> Float[np.ndarray, "sentences _"]:
        return self._vectors(self.settings.sentence_encoder, sentences, embed)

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
            attention = self._attend(queries._replace(novel=novel), bank)
            retrieved = self._retrieve(attention, profiles, queries, bank)
            arrays |= {f"{case}_{name}": array for name, array in retrieved.items()}
        return arrays

    def loss(self, batch: Batch, bank: Bank | None, key: PRNGKeyArray) -> Float[Array, ""]:
        novelty_key, direction_key, dropout_key = jax.random.split(key, 3)
        shape, text = batch.queries.novel.shape, batch.queries.text
        novel = jax.random.bernoulli(novelty_key, _NOVEL_SHARE, shape)[:, None]
        names = [name.removeprefix("seen_") for name in text if name.startswith("seen_")]
        retrieved = {n: jnp.where(novel, text[f"novel_{n}"], text[f"seen_{n}"]) for n in names}
        clips, truth = batch.video["clips"], batch.spans
        if not self.settings.position:
            clips, truth = augmentation.rotate(
                clips, truth, _ROTATED_SHARE, jax.random.fold_in(key, 3)
            )
        # Half of the videos run backwards, so that what is learned of starts serves ends too.
        backwards = jax.random.bernoulli(direction_key, p=0.5, shape=(*shape, 1, 1))
        video = self._with_cues(batch.video | {"clips": augmentation.reverse(clips, backwards)})
        logits = self._logits(video, batch.queries, retrieved, backwards, dropout_key)
        truth = jnp.where(backwards, 1 - truth[..., ::-1], truth)
        return proposal_map.map_loss(logits, truth, self.cells).mean()

    def precompute(self, bank: Bank | None, batch_size: int) -> tuple[Bank, Arrays, HitTables]:
        assert bank is not None
        return bank, self._profiles(bank), proposal_map.hit_tables(self.cells)

    def encode_video(self, video: Arrays) -> tuple[Arrays, Arrays]:
        """What the network needs of a video, and what `zero_shot` does."""
        return self._with_cues(video), self.zero_shot.encode_video(video) if self.zero_shot else {}

    def predict(
        self,
        encoded: tuple[Arrays, Arrays],
        queries: Queries,
        precomputed: tuple[Bank, Arrays, HitTables],
    ) -> Candidates:
        (video, zero_shot_video), (bank, profiles, hits) = encoded, precomputed
        attention = self._attend(queries, bank)
        logits = self._logits(video, queries, self._retrieve(attention, profiles, queries, bank))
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

    def _vectors(
        self, encoder: str, sentences: Sequence[str], embed: Embed
    ) -> Float[np.ndarray, "sentences width"]:
        return embed(
            encoder, sentences if self.settings.wording else as_prompts(encoder, sentences)
        )

    def _attend(self, queries: Queries, bank: Bank) -> Attention:
        allowed, limit = contract.may_support(queries, bank), self.settings.supports
        keys, novel = (queries.text["key"], bank.text["key"]), queries.novel
        if not self.gates:
            return self.attention(*keys, allowed, novel, limit)
        verb = queries.text["verb"][:, None]
        same_verb, has_verb = verb == bank.text["verb"], verb != NO_VERB
        allowed &= ~(same_verb & has_verb & novel[:, None])
        attention = self.attention(*keys, allowed, novel & ~has_verb[:, 0], limit)
        trusted = (same_verb & allowed).any(axis=1, keepdims=True) | ~has_verb
        return attention._replace(shares=attention.shares * trusted, trusted=trusted)

    def _profiles(self, bank: Bank) -> Arrays:
        return query_cues.profiles(bank, self.cells.clips, position=bool(self.settings.position))

    def _retrieve(
        self, attention: Attention, profiles: Arrays, queries: Queries, bank: Bank
    ) -> Arrays:
        """What a query's supports say of its event: the `profiles`, weighted by attention.

        The weights sum to 0, so each is a difference from the average support.
        """
        weights = attention.weights * attention.trusted
        retrieved = {name: weights @ values for name, values in profiles.items()}
        if self.settings.any_moment:
            allowed = contract.may_support(queries, bank) & (self.settings.supports != 0)
            retrieved["any_moment"] = allowed @ bank.moment["contrast"]
        return retrieved | {"familiarity": attention.familiarity[:, None]}

    def _text_prototypes(self, text: Arrays) -> list[Array]:
        """The sentence's own vector, as it is and damped as a support's prototype is."""
        if not self.uses_text_space:
            return []
        return [text["look"], text["look"] * self.basis.damping[...] ** 2]

    def _with_cues(self, video: Arrays) -> Arrays:
        clips, similarity = video["clips"], clip_cues.self_similarity(video["clips"])
        cues = {"similarity": similarity, "cues": clip_cues.video_cues(clips, similarity)}
        if self.settings.one_look:
            cues["one_look"] = _ONE_LOOK_GAIN * clip_cues.one_look(similarity, self.cells)
        return {"scene": video["scene"], "clips": clips, **cues}

    def _logits(
        self,
        video: Arrays,
        queries: Queries,
        retrieved: Arrays,
        backwards: Bool[Array, "batch 1 1"] | bool = False,
        dropout_key: PRNGKeyArray | None = None,
    ) -> Float[Array, "batch cells"]:
        """Stored weights fix the order of the cues."""
        prototypes = [retrieved["prototype"], *self._text_prototypes(queries.text)]
        prototypes += [retrieved["any_moment"]] if self.settings.any_moment else []
        seen = video["clips"], video["scene"], video["similarity"]
        matches = [jnp.stack(clip_cues.match_cues(*seen, each), axis=-1) for each in prototypes]
        log_duration = jnp.log(queries.duration[:, None])
        context = query_cues.per_clip(
            retrieved, log_duration - self.log_duration[...], self.cells.clips
        )
        per_clip = [video["cues"], *matches, augmentation.reverse(context, backwards)]
        per_cell = query_cues.per_cell(retrieved, log_duration - self.log_length[...], self.cells)
        if self.settings.one_look:
            per_cell = jnp.concatenate([per_cell, video["one_look"][..., None]], axis=-1)
        return self.network(jnp.concatenate(per_clip, axis=-1), per_cell, self.cells, dropout_key)

    def _presence(self, video: Arrays, bank: Bank, attention: Attention) -> Float[Array, " batch"]:
        """The best match with the supports' look. Clips get their scene back, so videos compare."""
        event = attention.weights @ bank.moment["look"]
        clips = l2_normalize(video["clips"] + video["scene"][:, None])
        match = jnp.einsum("bcd,bd->bc", clips, l2_normalize(event))
        # A random direction's cosine has a spread of 1 / sqrt(rank).
        best_match = clip_cues.smoothed_peak(match, _PRESENCE_BLUR) * self.basis.rank**0.5
        return best_match - _PRESENCE_OFFSET


MODEL = Tlrr
