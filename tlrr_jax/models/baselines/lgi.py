"""LGI (Mun, Cho and Han, CVPR 2020): attends over phrases and time, and regresses one span.

docs/baselines.md lists where it departs from the official code.
"""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.nn import relu
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tlrr_jax import spans
from tlrr_jax.errors import InputError
from tlrr_jax.fields import Range
from tlrr_jax.models import contract, words
from tlrr_jax.models.baselines import convolution
from tlrr_jax.models.baselines.sequence_layers import Conv, Standardizer, is_real, masked_softmax
from tlrr_jax.models.contract import Arrays, Bank, Batch, Candidates, Embed, HostArrays, Queries
from tlrr_jax.models.layers import dropout, linear
from tlrr_jax.models.lstm import LSTM, LSTMOutputs
from tlrr_jax.models.pretrained_text import Match, SentenceAsWord, Text, contrasts
from tlrr_jax.records import FeatureDescription, Query, Rows, VideoRows

_BATCH = 100


@dataclasses.dataclass(frozen=True)
class LGISettings(contract.Settings):
    width: Annotated[int, Range(2, 4096)] = 512
    text: Text = "words"  # Or a frozen sentence encoder; see pretrained_text.py.
    word_width: Annotated[int, Range(2, 4096)] = 300
    max_words: Annotated[int, Range(2, 4096)] = 10  # A longer sentence keeps its first words.
    # Longer videos are subsampled to this many rows, shorter ones padded.
    samples: Annotated[int, Range(2, 4096)] = 128
    # Training subsamples from a random first row, one of at most this many. Unset: as many as
    # the median video allows, up to 8.
    offsets: Annotated[int | None, Range(1, 64)] = None
    standardize: bool = True  # Centre and scale the features, unlike the official code.
    phrases: Annotated[int, Range(1, 64)] = 3
    focus: float = 0.3  # The paper's lambda: the squared length of a phrase's attention.
    kernel: Annotated[int, Range(1, convolution.MOST_TAPS)] = 15
    blocks: Annotated[int, Range(0, 64)] = 2  # The number of non-local (self-attention) blocks.
    heads: Annotated[int, Range(1, 64)] = 4
    output: Literal["relu", "sigmoid"] = "relu"
    dropout: Annotated[float, Range(0, 0.99)] = 0.5
    epochs: Annotated[int, Range(1)] = 500

    def __post_init__(self) -> None:
        if self.width % math.lcm(2, self.heads) or self.kernel % 2 == 0:
            raise InputError("model.width must be a multiple of 2 and of heads, and kernel odd.")


class Outputs(NamedTuple):
    span: Float[Array, "batch 2"]
    over_time: Float[Array, "batch samples"]  # Attention weights.
    over_words: Float[Array, "batch phrases words"]


class LGI(contract.Model):
    settings: LGISettings
    settings_type = LGISettings
    # None are published for TACoS, whose long videos and sentences are most like ActivityNet's.
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = dict.fromkeys(
        ["activitynet", "tacos"],
        {"max_words": 25, "phrases": 5, "focus": 0.2, "blocks": 1, "heads": 1}
        | {"output": "sigmoid", "epochs": 300},
    )
    couples_examples = True  # Batch normalisation mixes the examples.

    def build_layers(self, text_width: contract.TextWidth, rngs: nnx.Rngs) -> None:
        settings, features = self.settings, self.features
        width, dtype = settings.width, settings.dtype
        dense = functools.partial(linear, dtype=dtype, rngs=rngs)
        self.standardizer = Standardizer(features.width)
        self.frames = dense(features.width, width)
        self.positions = nnx.Param(rngs.params.normal((settings.samples, width)))
        self.words: words.WordVectors | SentenceAsWord
        if settings.text == "words":
            self.words = words.WordVectors(
                len(self.vocabulary), settings.word_width, trained=True, rngs=rngs
            )
            self.words.table[...] = rngs.params.normal(self.words.table.shape)
        else:
            self.words = SentenceAsWord(settings.text, self, text_width)
        self.lstm = LSTM(
            self.words.width,
            width // 2,
            layers=2,
            bidirectional=True,
            dropout_rate=settings.dropout,
            dtype=dtype,
            rngs=rngs,
        )
        self.phrases = _Phrases(settings, rngs)
        local = _Local(settings, rngs)
        self.local = nnx.List(nnx.clone(local) for _ in range(settings.phrases))
        self.over_phrases, self.over_time = _Scorer(settings, rngs), _Scorer(settings, rngs)
        self.blocks = nnx.List(dense(width, 3 * width) for _ in range(settings.blocks))
        self.summary, self.hidden = dense(width, width), dense(width, width)
        self.head = linear(width, 2, dtype="float32", rngs=rngs)
        if settings.output == "relu":  # An output that starts below zero would never learn.
            assert self.head.bias is not None
            self.head.bias[...] = jnp.array([1 / 3, 2 / 3])
        self.match = Match(width, dtype, rngs) if settings.text == "tower" else None

    @classmethod
    def fit_settings(
        cls, settings: LGISettings, train: Sequence[Query], features: FeatureDescription
    ) -> LGISettings:
        rows = np.median([query.seconds for query in train]) * features.rows_per_second
        offsets = settings.offsets or min(_offset_count(rows / settings.samples), 8)
        return dataclasses.replace(settings, offsets=offsets)

    @classmethod
    def build_vocabulary(cls, settings: LGISettings, sentences: Sequence[str]) -> Sequence[str]:
        return words.vocabulary_of(_split(sentences, settings)) if settings.text == "words" else ()

    def initialize(self, train: Sequence[Query], rows: VideoRows, embed: Embed) -> None:
        if self.settings.standardize:
            self.standardizer.fit(train, rows)
        if isinstance(self.words, SentenceAsWord):
            self.words.fit(train, embed)

    def recipe(self, examples: int) -> contract.Recipe:
        steps = math.ceil(self.settings.epochs * examples / _BATCH)
        return contract.Recipe(steps, _BATCH, learning_rate=4e-4)

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        """The video subsampled once from each first row that training may draw."""
        samples, slots = self.settings.samples, self.settings.offsets or 1
        stride, length = max(len(rows) / samples, 1), min(len(rows), samples)
        kept = min(_offset_count(stride), slots)
        offsets = np.arange(kept)[:, None] * _offset_count(stride) // kept
        sampled = np.zeros((slots, samples, rows.shape[1]), np.float32)
        sampled[:kept, :length] = rows[np.round(offsets + np.arange(length) * stride).astype(int)]
        return {"rows": sampled, "length": np.array(length, "i4"), "offsets": np.array(kept, "i4")}

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        if isinstance(self.words, SentenceAsWord):
            return self.words.prepare(sentences, embed)
        split = _split(sentences, self.settings)
        return words.word_ids(split, self.vocabulary, self.settings.max_words)

    def encode_video(self, video: Arrays, key: PRNGKeyArray | None = None) -> Arrays:
        """With a `key`, as in training, it draws a first row and applies dropout."""
        rows, rate = video["rows"][:, 0], self.settings.dropout
        offset_key, frame_key, position_key = (
            [None] * 3 if key is None else jax.random.split(key, 3)
        )
        if offset_key is not None and video["rows"].shape[1] > 1:
            offsets = jax.random.randint(offset_key, (len(rows),), 0, video["offsets"])
            rows = jnp.take_along_axis(video["rows"], offsets[:, None, None, None], axis=1)[:, 0]
        steps = dropout(relu(self.frames(self.standardizer(rows))), rate, frame_key)
        steps += dropout(relu(self.positions[...]), rate, position_key)
        real = is_real(video["length"], self.settings.samples)
        encoded = {"steps": steps * real[..., None], "length": video["length"]}
        return encoded | ({"contrasts": contrasts(rows, real)} if self.match else {})

    def __call__(self, encoded: Arrays, text: Arrays, key: PRNGKeyArray | None = None) -> Outputs:
        real = is_real(encoded["length"], self.settings.samples)
        vectors, video = self.words(text["words"]), encoded["steps"]
        if self.match:
            video += self.match(encoded["contrasts"], vectors)
        sentence = self.lstm(vectors, text["word_counts"], key)
        real_words = is_real(text["word_counts"], vectors.shape[1])
        phrases, over_words = self.phrases(sentence, real_words)
        shares = jax.nn.softmax(self.over_phrases(phrases))
        steps, training = jnp.zeros(()), key is not None
        for n, local in enumerate(self.local):
            steps += shares[:, n, None, None] * local(video, phrases[:, n], training)
        for block in self.blocks:
            steps += _attend(block(steps), real, self.settings.heads)
        over_time = masked_softmax(self.over_time(steps), real)
        summary = self.summary((over_time[..., None] * steps).sum(axis=1))
        activation = relu if self.settings.output == "relu" else jax.nn.sigmoid
        return Outputs(activation(self.head(relu(self.hidden(summary)))), over_time, over_words)

    def loss(self, batch: Batch, bank: Bank | None, key: PRNGKeyArray) -> Float[Array, ""]:
        """Huber on both ends, attention inside the moment, and phrases that differ."""
        video_key, text_key = jax.random.split(key)
        outputs = self(self.encode_video(batch.video, video_key), batch.queries.text, text_key)
        truth, length = batch.spans[:, 0], batch.video["length"][:, None]
        regression = optax.huber_loss(outputs.span, truth).sum(axis=1)

        first = jnp.minimum(jnp.round(length * truth[:, :1]), length - 1)
        last = jnp.maximum(jnp.round(length * truth[:, 1:]), first + 1)
        time = jnp.arange(self.settings.samples)
        inside = (first <= time) & (time <= last)
        guidance = -jnp.log(outputs.over_time + 1e-8).mean(axis=1, where=inside)

        overlaps = outputs.over_words @ outputs.over_words.mT
        wanted = self.settings.focus * jnp.eye(self.settings.phrases)
        return (regression + guidance + jnp.square(overlaps - wanted).sum(axis=(1, 2))).mean()

    def predict(self, encoded: Arrays, queries: Queries, precomputed: None) -> Candidates:
        """One span, scored by the share of attention that lies inside it."""
        span, over_time, _ = self(encoded, queries.text)
        samples = self.settings.samples
        inside = spans.coverage(span * encoded["length"][:, None] / samples, samples)
        return Candidates(span[:, None], (over_time * inside).sum(axis=1, keepdims=True))


class _Phrases(nnx.Module):
    """Attends over the words several times, each guided by the phrase found before."""

    def __init__(self, settings: LGISettings, rngs: nnx.Rngs) -> None:
        width, dtype = settings.width, settings.dtype
        self.views = linear(width, settings.phrases * width, dtype=dtype, rngs=rngs)
        self.guide = linear(2 * width, width, dtype=dtype, rngs=rngs)
        self.query = linear(width, width // 2, dtype=dtype, rngs=rngs)
        self.key = linear(width, width // 2, bias=False, dtype=dtype, rngs=rngs)
        self.score = linear(width // 2, 1, bias=False, dtype="float32", rngs=rngs)

    def __call__(
        self, text: LSTMOutputs, real: Bool[Array, "batch words"]
    ) -> tuple[Float[Array, "batch phrases width"], Float[Array, "batch phrases words"]]:
        keys, phrase = self.key(text.words), jnp.zeros_like(text.sentence)
        views = self.views(text.sentence).reshape(len(phrase), -1, phrase.shape[1])
        phrases, attention = [], []
        for view in jnp.unstack(views, axis=1):
            guide = relu(self.guide(jnp.concatenate([view, phrase], axis=-1)))
            logits = self.score(jnp.tanh(self.query(guide)[:, None] + keys))[..., 0]
            attention.append(masked_softmax(logits, real))
            phrase = (attention[-1][..., None] * text.words).sum(axis=1)
            phrases.append(phrase)
        return jnp.stack(phrases, axis=1), jnp.stack(attention, axis=1)


class _Local(nnx.Module):
    """Fuses one phrase with every step, then relates nearby steps in a residual block."""

    def __init__(self, settings: LGISettings, rngs: nnx.Rngs) -> None:
        width, dtype = settings.width, settings.dtype
        self.video, self.phrase, self.fused = (
            linear(width, width, dtype=dtype, rngs=rngs) for _ in range(3)
        )
        self.convs = nnx.List(
            Conv(width, width, settings.kernel, bias=False, dtype=dtype, rngs=rngs)
            for _ in range(2)
        )
        self.norms = nnx.List(nnx.BatchNorm(width, momentum=0.9, rngs=rngs) for _ in range(2))

    def __call__(self, steps: Array, phrase: Float[Array, "batch width"], training: bool) -> Array:
        fused = relu(self.fused(relu(self.video(steps)) * relu(self.phrase(phrase))[:, None]))
        inner = relu(self.norms[0](self.convs[0](fused), use_running_average=not training))
        return relu(fused + self.norms[1](self.convs[1](inner), use_running_average=not training))


class _Scorer(nnx.Module):
    """Gives each item a logit, for attentive pooling."""

    def __init__(self, settings: LGISettings, rngs: nnx.Rngs) -> None:
        width, dtype = settings.width, settings.dtype
        self.key = linear(width, width // 2, bias=False, dtype=dtype, rngs=rngs)
        self.score = linear(width // 2, 1, bias=False, dtype="float32", rngs=rngs)

    def __call__(self, items: Float[Array, "batch items width"]) -> Float[Array, "batch items"]:
        return self.score(jnp.tanh(self.key(items)))[..., 0]


def _attend(
    projected: Float[Array, "batch time qkv"], real: Bool[Array, "batch time"], heads: int
) -> Float[Array, "batch time width"]:
    """Multi-head self-attention, given each step's query, key and value side by side."""
    batch, time, _ = projected.shape
    query, key, value = jnp.unstack(projected.reshape(batch, time, 3, heads, -1), axis=2)
    logits = jnp.einsum("bqhc,bkhc->bhqk", query, key) / math.sqrt(key.shape[-1])
    weights = masked_softmax(logits, real[:, None, None])
    return jnp.einsum("bhqk,bkhc->bqhc", weights, value).reshape(batch, time, -1)


def _offset_count(stride: float) -> int:
    """How many first rows keep a subsampling at this stride inside the video."""
    return max(math.ceil(stride - 0.5), 1)


def _split(sentences: Sequence[str], settings: LGISettings) -> list[list[str]]:
    kept = slice(settings.max_words)
    return [words.split_words(sentence, strip_punctuation=True)[kept] for sentence in sentences]


MODEL = LGI
