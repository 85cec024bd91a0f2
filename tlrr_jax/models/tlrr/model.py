"""`tlrr`: localize an event by relating the video to labelled moments of related events.

Those moments are the query's supports. They say how its event looks (a prototype) and how long it
lasts. If a text encoder shares the features' space, the sentence gives prototypes too. A small
network weighs these cues, with the video's own changes, into the proposal map.
docs/model.md has the diagram.

Runs store what `prepare_text` and `prepare_supports` return, so those arrays keep their names.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tlrr_jax.encoders.text import as_prompts
from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.models import clip_cues, contract, proposal_map
from tlrr_jax.models.contract import Arrays, Bank, Batch, Candidates, Embed, HostArrays, Queries
from tlrr_jax.models.proposal_map import HitTables
from tlrr_jax.models.sampling import span_means
from tlrr_jax.models.tlrr import augmentation, doers, folded_attention, query_cues, searching
from tlrr_jax.models.tlrr.feature_basis import FeatureBasis
from tlrr_jax.models.tlrr.network import MapNetwork
from tlrr_jax.models.tlrr.settings import TlrrSettings, fit_settings, recipe
from tlrr_jax.models.tlrr.support_attention import Attention, SupportAttention, verb_codes
from tlrr_jax.models.zero_shot import ZeroShot, ZeroShotSettings
from tlrr_jax.records import FeatureDescription, Query, Rows, Span, VideoRows
from tlrr_jax.spans import Cells

_SUPPORTS_SHOWN = 8  # An answer names this many of its supports.
_NOVEL_SHARE = 0.25  # This share of training queries is shown no support of its own event.
_ROTATED_SHARE = 0.12  # Of training videos. It teaches that an event may begin or end at a cut.
_WARMUP_PARTS = 20  # The learning rate rises during the first of this many parts of training.
_ONE_LOOK_GAIN = 10  # Brings that cue to a spread of about one.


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
            text_width(settings.sentence_encoder),
            wording=bool(settings.wording),
            limit=settings.supports,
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
        return fit_settings(settings, train, features)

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
        return recipe(examples)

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
        neutral = self._by_anyone(sentences, embed)
        if self.gates:
            text["verb"] = verb_codes(neutral)
        if zero_shot := self.zero_shot:
            text |= doers.blended(
                lambda some: zero_shot.prepare_text(some, embed),
                sentences,
                neutral,
                self._as_written,
            )
        return text

    def meanings(self, sentences: Sequence[str], embed: Embed) -> Float[np.ndarray, "sentences _"]:
        return self._vectors(self.settings.sentence_encoder, sentences, embed)

    def prepare_supports(
        self, rows: Rows, duration: float, spans: Sequence[Span]
    ) -> list[HostArrays]:
        """Two prototypes: "contrast" sets a moment apart from its video, "look" from all."""
        rows = unit_length(rows)
        inside = span_means(rows, np.array(spans) / duration)
        moments = np.stack([inside - rows.mean(axis=0), unit_length(inside) - self.basis.origin])
        pairs = zip(*self.basis.prototypes(moments), strict=True)
        return [{"contrast": contrast, "look": look} for contrast, look in pairs]

    def consult(self, queries: Queries, bank: Bank) -> HostArrays:
        """Two retrievals for each query: as it is ("seen_*"), and as if novel ("novel_*")."""
        asked, supports = (
            folded_attention.Sentences.of(each.text, each.source) for each in (queries, bank)
        )
        profiles = jax.device_get(self._profiles(bank))
        seen, novel, plain = folded_attention.retrieve(self.attention, asked, supports, profiles)
        arrays = {f"seen_{name}": array for name, array in seen.items()}
        arrays |= {f"novel_{name}": array for name, array in novel.items()}
        return arrays | {"any_moment": plain["prototype"] * (self.settings.supports != 0)}

    def loss(self, batch: Batch, bank: Bank | None, key: PRNGKeyArray) -> Float[Array, ""]:
        novelty_key, direction_key, dropout_key = jax.random.split(key, 3)
        shape, text = batch.queries.novel.shape, batch.queries.text
        novel = jax.random.bernoulli(novelty_key, _NOVEL_SHARE, shape)[:, None]
        names = [name.removeprefix("seen_") for name in text if name.startswith("seen_")]
        retrieved = {n: jnp.where(novel, text[f"novel_{n}"], text[f"seen_{n}"]) for n in names}
        retrieved["any_moment"] = text["any_moment"]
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
            presence=searching.presence(video, bank, attention),
            supports=supports,
            support_weights=weights,
        )

    def lead(
        self, queries: Queries, precomputed: tuple[Bank, Arrays, HitTables]
    ) -> Float[Array, "batch width"]:
        bank, trust = precomputed[0], 1 - contract.fitted(self.settings.zero_shot_share)
        allowed, attention = contract.may_support(queries, bank), self._attend(queries, bank)
        return searching.lead(queries.text, bank, allowed, attention, self.basis, trust)

    def _vectors(
        self, encoder: str, sentences: Sequence[str], embed: Embed
    ) -> Float[np.ndarray, "sentences width"]:
        def prepare(some: Sequence[str]) -> HostArrays:
            prompts = some if self.settings.wording else as_prompts(encoder, some)
            return {"vector": embed(encoder, prompts)}

        return doers.blended(
            prepare, sentences, self._by_anyone(sentences, embed), self._as_written
        )["vector"]

    @property
    def _as_written(self) -> float:
        """Runs that were stored without the setting read subjects in full."""
        return 1.0 if self.settings.subject_weight is None else self.settings.subject_weight

    def _by_anyone(self, sentences: Sequence[str], embed: Embed) -> Sequence[str]:
        encoder = self.settings.sentence_encoder
        is_as_written = self.settings.wording or self._as_written == 1
        return sentences if is_as_written else doers.by_anyone(sentences, encoder, embed)

    def _attend(self, queries: Queries, bank: Bank) -> Attention:
        allowed = contract.may_support(queries, bank)
        return self.attention(queries.text, bank.text, allowed, queries.novel)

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
        return [text["look"], self.basis.damped(text["look"])]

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


MODEL = Tlrr
