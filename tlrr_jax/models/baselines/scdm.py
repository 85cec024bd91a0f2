"""SCDM (Yuan et al., NeurIPS 2019): a temporal pyramid that the sentence modulates, with anchors.

Its time is absolute, counted in steps. docs/baselines.md lists where it departs from the
official code.
"""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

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
from tlrr_jax.models import contract, pretrained_text, proposal_map, words
from tlrr_jax.models.baselines import convolution, sequence_layers
from tlrr_jax.models.baselines.sequence_layers import Conv, Standardizer, is_real, masked_softmax
from tlrr_jax.models.contract import Arrays, Bank, Batch, Candidates, Embed, HostArrays, Queries
from tlrr_jax.models.layers import dropout, linear, standardize_over_time
from tlrr_jax.models.pretrained_text import Match, SentenceAsWord, Text, contrasts
from tlrr_jax.models.proposal_map import Decoding, HitTables
from tlrr_jax.models.sampling import stretch_means
from tlrr_jax.records import FeatureDescription, Query, Rows, VideoRows

_BATCH = 16
_RATIOS = (0.25, 0.5, 0.75, 1.0)  # Anchors' widths, as shares of their level's stride.


@dataclasses.dataclass(frozen=True)
class SCDMSettings(contract.Settings):
    nms: float = 0.7
    width: Annotated[int, Range(2, 4096)] = 512
    head_width: Annotated[int, Range(2, 4096)] = 64
    text: Text = "words"  # Or a frozen sentence encoder; see pretrained_text.py.
    glove: str | None = None  # A text file of word vectors to start from.
    word_width: Annotated[int, Range(2, 4096)] = 300  # A GloVe file sets it.
    max_words: Annotated[int, Range(2, 4096)] = 14  # A longer sentence keeps its last words.
    length: Annotated[int, Range(4, 8192)] = 64  # Videos are cut or padded to this many steps.
    # Unset: one, or as many as it takes for `length` steps to hold 95% of the training moments.
    step_seconds: Annotated[float | None, Range(1e-3, 1e6)] = None
    standardize: bool = True  # Centre and scale the features, unlike the official code.
    stem_kernel: Annotated[int, Range(1, convolution.MOST_TAPS)] = 3
    levels: Annotated[int, Range(1, 12)] = 5
    static_blocks: int = 0  # This many first blocks read the mean word instead of attending.
    narrowest_anchor: Annotated[int, Range(0, 4)] = 1  # This and the next two count steps.
    widest_anchor: Annotated[int, Range(4, 8192)] = 8192
    shortest_answer: float = 1.0
    negative_iou: float = 0.3  # An anchor with a lower IoU is a negative.
    hard_logit: float = 2.0  # A negative with a higher logit is a hard one.
    centre_weight: float = 50.0
    width_weight: float = 20.0
    l2_weight: float = 1e-3
    dropout: Annotated[float, Range(0, 0.99)] = 0.2
    epochs: Annotated[int, Range(1)] = 200
    decoding: Decoding = "peak"  # The published form ranks anchors by their own scores.

    def __post_init__(self) -> None:
        if self.length % (coarsest := 2 ** (self.levels + 1)):
            raise InputError(f"With {self.levels} levels, model.length must divide by {coarsest}.")
        if self.width % 2 or self.stem_kernel % 2 == 0:
            raise InputError("model.width must be even, and model.stem_kernel odd.")
        pretrained_text.refuse_unused_glove(self.text, self.glove)


class Anchors(NamedTuple):
    """Every anchor, ordered by level, position and ratio. Centres and widths count steps."""

    level: np.ndarray
    centre: np.ndarray
    width: np.ndarray
    used: np.ndarray  # False leaves an anchor out of the loss and the answers.

    @property
    def cells(self) -> spans.Cells:
        """The anchors as cells of a map of half steps, on which all their ends lie."""
        starts, ends = np.round([2 * self.centre - self.width, 2 * self.centre + self.width])
        return spans.Cells(int(ends.max()), starts.astype(int), ends.astype(int) - 1)


class Sentence(NamedTuple):
    words: Float[Array, "batch words width"]  # Zero at padding.
    real: Bool[Array, "batch words"]
    mean: Float[Array, "batch 1 width"]


_LONG = {"length": 1024, "stem_kernel": 5, "static_blocks": 2}
_LONG |= {"narrowest_anchor": 2, "shortest_answer": 0}


class SCDM(contract.Model):
    settings: SCDMSettings
    settings_type = SCDMSettings
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "activitynet": _LONG
        | {"max_words": 34, "levels": 7, "nms": 0.55, "epochs": 250}
        | {"centre_weight": 1, "width_weight": 1, "l2_weight": 1e-4},
        "tacos": _LONG
        | {"max_words": 35, "widest_anchor": 48, "nms": 0.5, "epochs": 300}
        | {"centre_weight": 10, "width_weight": 10, "negative_iou": 0.5, "hard_logit": 0.1},
    }
    couples_examples = True  # Batch normalisation and the means over anchors mix the examples.

    def build_layers(self, text_width: contract.TextWidth, rngs: nnx.Rngs) -> None:
        settings, features = self.settings, self.features
        width, dtype, levels = settings.width, settings.dtype, settings.levels
        self.standardizer = Standardizer(features.width)
        self.words: words.WordVectors | SentenceAsWord
        if settings.text == "words":
            self.words = words.WordVectors(
                len(self.vocabulary), settings.word_width, trained=True, rngs=rngs
            )
            if settings.glove:  # Words missing from the GloVe file keep these random vectors.
                shape = self.words.table.shape
                self.words.table[...] = rngs.params.uniform(shape, minval=-3, maxval=3)
        else:
            self.words = SentenceAsWord(settings.text, self, text_width)
        # Both directions of the recurrent layer lie side by side, forward first.
        self.word_values = linear(self.words.width, width, bias=False, dtype=dtype, rngs=rngs)
        self.word_gates = linear(self.words.width, 2 * width, dtype=dtype, rngs=rngs)
        self.frames = linear(features.width, width, dtype=dtype, rngs=rngs)
        self.sentence = linear(width, width, bias=False, dtype=dtype, rngs=rngs)
        self.stem = Conv(width, width, settings.stem_kernel, dtype=dtype, rngs=rngs)
        self.blocks = nnx.List(_Block(settings, depth, rngs) for depth in range(1 + levels))
        self.scores = nnx.List(_Head(settings, len(_RATIOS), rngs) for _ in range(levels))
        self.offsets = nnx.List(_Head(settings, 2 * len(_RATIOS), rngs) for _ in range(levels))
        sequence_layers.redraw(self, nnx.initializers.xavier_uniform(), rngs)
        self.match = Match(width, dtype, rngs) if settings.text == "tower" else None

    @classmethod
    def fit_settings(
        cls, settings: SCDMSettings, train: Sequence[Query], features: FeatureDescription
    ) -> SCDMSettings:
        late = float(np.quantile([query.spans[0][1] for query in train], 0.95))
        return dataclasses.replace(
            settings,
            step_seconds=settings.step_seconds or max(late / settings.length, 1.0),
            word_width=words.glove_width(settings.glove) if settings.glove else settings.word_width,
        )

    @classmethod
    def build_vocabulary(cls, settings: SCDMSettings, sentences: Sequence[str]) -> Sequence[str]:
        return words.vocabulary_of(_split(sentences, settings)) if settings.text == "words" else ()

    def initialize(self, train: Sequence[Query], rows: VideoRows, embed: Embed) -> None:
        if self.settings.standardize:
            self.standardizer.fit(train, rows)
        if isinstance(self.words, SentenceAsWord):
            self.words.fit(train, embed)
        elif self.settings.glove:
            self.words.read_glove(self.settings.glove, self.vocabulary)

    def recipe(self, examples: int) -> contract.Recipe:
        steps = math.ceil(self.settings.epochs * examples / _BATCH)
        return contract.Recipe(steps, _BATCH, learning_rate=1e-4)

    def optimizer(self, learning_rate: float, steps: int) -> optax.GradientTransformation:
        return optax.chain(optax.clip(1.0), optax.adam(learning_rate))

    @property
    def anchors(self) -> Anchors:
        rows = [
            (level, (position + 0.5) * (4 << level), ratio * (4 << level))
            for level in range(self.settings.levels)
            for position in range(self.settings.length // (4 << level))
            for ratio in _RATIOS
        ]
        level, centre, width = np.array(rows, np.float32).T
        used = (self.settings.narrowest_anchor <= width) & (width <= self.settings.widest_anchor)
        return Anchors(level, centre, width, used)

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        """A step is the mean of the rows in its stretch of time, at any number of rows a second."""
        share = contract.fitted(self.settings.step_seconds) / duration
        filled = min(math.ceil(1 / share), self.settings.length)
        steps = np.zeros((self.settings.length, rows.shape[1]), np.float32)
        steps[:filled] = stretch_means(rows, np.arange(filled + 1) * share)
        return {"steps": steps, "filled": np.array(filled, np.int32)}

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        if isinstance(self.words, SentenceAsWord):
            return self.words.prepare(sentences, embed)
        split = _split(sentences, self.settings)
        return words.word_ids(split, self.vocabulary, self.settings.max_words)

    def encode_video(self, video: Arrays) -> Arrays:
        real = is_real(video["filled"], self.settings.length)
        encoded = {"steps": self.frames(self.standardizer(video["steps"]) * real[..., None])}
        return encoded | ({"contrasts": contrasts(video["steps"], real)} if self.match else {})

    def encode_text(self, text: Arrays, key: PRNGKeyArray | None) -> Sentence:
        """Reads the words with a two-way simple recurrent unit (SRU)."""
        vectors, counts = self.words(text["words"].swapaxes(0, 1)), text["word_counts"]
        real = is_real(counts, len(vectors)).T[..., None]
        values = self.word_values(vectors) * real  # Cells stay zero across padding.
        forget, reset = jnp.split(jax.nn.sigmoid(self.word_gates(vectors)), 2, axis=-1)

        def flip_backward(array: Array) -> Array:
            """Reverses the words for the backward half of the units, so one scan serves both."""
            forward, backward = jnp.split(array, 2, axis=-1)
            return jnp.concatenate([forward, backward[::-1]], axis=-1)

        def step(cell: Array, word: tuple[Array, Array]) -> tuple[Array, Array]:
            cell = jnp.tanh(word[0] * cell + (1 - word[0]) * word[1])
            return cell, cell

        in_reading_order = flip_backward(forget), flip_backward(values)
        _, cells = jax.lax.scan(step, jnp.zeros_like(values[0]), in_reading_order)
        states = ((reset * flip_backward(cells) + (1 - reset) * values) * real).swapaxes(0, 1)
        states = dropout(states, self.settings.dropout, key)
        mean = states.sum(axis=1, keepdims=True) / jnp.maximum(counts, 1)[:, None, None]
        return Sentence(states, real[..., 0].T, mean)

    def __call__(
        self, encoded: Arrays, text: Arrays, key: PRNGKeyArray | None = None
    ) -> tuple[Array, Array, Array]:
        """Each anchor's logit, centre and width. Training passes a `key`."""
        sentence, batch = self.encode_text(text, key), len(encoded["steps"])
        fused = encoded["steps"] + self.sentence(sentence.mean)
        if self.match:
            fused += self.match(encoded["contrasts"], self.words(text["words"]))
        steps = self.blocks[0](self.stem(relu(fused)), sentence)
        steps = steps.reshape(batch, -1, 2, steps.shape[-1]).max(axis=2)
        logits, offsets = [], []
        for block, score, offset in zip(self.blocks[1:], self.scores, self.offsets, strict=True):
            steps = block(steps, sentence)
            logits.append(score(steps, key is not None).reshape(batch, -1))
            offsets.append(offset(steps, key is not None).reshape(batch, -1, 2))
        shift, stretch = jnp.unstack(0.1 * jnp.tanh(jnp.concatenate(offsets, axis=1)), axis=-1)
        _, centre, width, _ = self.anchors
        return jnp.concatenate(logits, axis=1), centre + width * shift, width * jnp.exp(stretch)

    def loss(self, batch: Batch, bank: Bank | None, key: PRNGKeyArray) -> Float[Array, ""]:
        settings, anchors = self.settings, self.anchors
        logits, centres, widths = self(self.encode_video(batch.video), batch.queries.text, key)
        steps = batch.queries.duration / contract.fitted(settings.step_seconds)
        truths = batch.spans * steps[:, None, None]
        overlaps = spans.iou(truths[:, None], _ends(anchors.centre, anchors.width)[:, None])
        iou, nearest = overlaps.max(axis=-1), overlaps.argmax(axis=-1, keepdims=True)
        start, end = jnp.unstack(jnp.take_along_axis(truths, nearest, axis=1), axis=-1)
        negative, hard = iou < settings.negative_iou, logits > settings.hard_logit
        in_level = anchors.used & (anchors.level == np.arange(settings.levels)[:, None])

        def sum_of_level_means(values: Array, chosen: Bool[Array, "batch anchors"]) -> Array:
            totals = ((values * chosen).sum(axis=0) * in_level).sum(axis=1)
            return (totals / jnp.maximum((chosen.sum(axis=0) * in_level).sum(axis=1), 1)).sum()

        entropy = optax.sigmoid_binary_cross_entropy(logits, iou)
        regression = settings.centre_weight * optax.huber_loss(centres, (start + end) / 2)
        regression += settings.width_weight * optax.huber_loss(widths, end - start)
        return (
            sum_of_level_means(100 * entropy + regression, iou > 0.5)
            + sum_of_level_means(50 * entropy, negative & hard)
            + sum_of_level_means(50 * entropy, negative & ~hard)
            + settings.l2_weight / 2 * optax.tree.norm(nnx.state(self, nnx.Param), squared=True)
        )

    def precompute(self, bank: Bank | None, batch_size: int) -> HitTables | None:
        expected = self.settings.decoding == "expected"
        return proposal_map.hit_tables(self.anchors.cells) if expected else None

    def predict(
        self, encoded: Arrays, queries: Queries, precomputed: HitTables | None
    ) -> Candidates:
        settings = self.settings
        duration = queries.duration[:, None] / contract.fitted(settings.step_seconds)
        logits, centres, widths = self(encoded, queries.text)
        answers = jnp.clip(_ends(centres, widths), 0, settings.length)
        lengths = answers[..., 1] - answers[..., 0]
        kept = (settings.shortest_answer <= lengths) & (lengths <= duration)
        kept &= (answers[..., 0] < duration) & self.anchors.used
        kept |= ~kept.any(axis=1, keepdims=True)  # Even the briefest video gets an answer.
        logits = jnp.where(kept, logits, -jnp.inf)
        scores = chances = jax.nn.sigmoid(logits)
        if precomputed is not None:
            scores = proposal_map.rescore(logits, self.anchors.cells, precomputed, sharpness=1)
        scores = jnp.where(kept, scores, -jnp.inf)
        return Candidates(answers / duration[..., None], scores, confidence=chances)


class _Block(nnx.Module):
    """Normalises over time, scales and shifts as the sentence says, then convolves."""

    def __init__(self, settings: SCDMSettings, depth: int, rngs: nnx.Rngs) -> None:
        width, dtype = settings.width, settings.dtype
        self.attends = depth >= settings.static_blocks
        if self.attends:
            self.query = linear(width, width // 2, dtype=dtype, rngs=rngs)
            self.key = linear(width, width // 2, bias=False, dtype=dtype, rngs=rngs)
            self.score = linear(width // 2, 1, bias=False, dtype="float32", rngs=rngs)
        self.modulation = linear(width, 2 * width, dtype=dtype, rngs=rngs)
        taps, stride = (3, 2) if depth else (settings.stem_kernel, 1)
        self.conv = Conv(width, width, taps, stride=stride, dtype=dtype, rngs=rngs)

    def __call__(self, steps: Float[Array, "batch time width"], sentence: Sentence) -> Array:
        guide = sentence.mean
        if self.attends:
            hidden = jnp.tanh(self.query(steps)[:, :, None] + self.key(sentence.words)[:, None])
            weights = masked_softmax(self.score(hidden)[..., 0], sentence.real[:, None])
            guide = weights @ sentence.words
        scale, shift = jnp.split(jnp.tanh(self.modulation(guide)), 2, axis=-1)
        return self.conv(relu(scale * standardize_over_time(steps) + shift))


class _Head(nnx.Module):
    def __init__(self, settings: SCDMSettings, outputs: int, rngs: nnx.Rngs) -> None:
        widths = settings.width, settings.head_width
        conv = functools.partial(Conv, taps=3, dtype=settings.dtype, rngs=rngs)
        self.norms = nnx.List(nnx.BatchNorm(width, epsilon=1e-3, rngs=rngs) for width in widths)
        self.convs = nnx.List([conv(*widths), conv(settings.head_width, outputs)])

    def __call__(self, steps: Float[Array, "batch time width"], training: bool) -> Array:
        for norm, conv in zip(self.norms, self.convs, strict=True):
            steps = conv(relu(norm(steps, use_running_average=not training)))
        return steps


def _ends(centres: Array | np.ndarray, widths: Array | np.ndarray) -> Float[Array, "... 2"]:
    return jnp.stack([centres - widths / 2, centres + widths / 2], axis=-1)


def _split(sentences: Sequence[str], settings: SCDMSettings) -> list[list[str]]:
    kept = slice(-settings.max_words, None)
    return [words.split_words(sentence, strip_punctuation=True)[kept] for sentence in sentences]


MODEL = SCDM
