"""2D-TAN (Zhang et al., AAAI 2020), with the numbers of its official code. See docs/tan2d.md."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

import optax
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from tlrr_jax.fields import Range
from tlrr_jax.models import contract, pretrained_text, words
from tlrr_jax.models.contract import Arrays, Bank, Batch, Candidates, Embed, HostArrays, Queries
from tlrr_jax.models.layers import linear
from tlrr_jax.models.lstm import LSTM
from tlrr_jax.models.pretrained_text import Match, SentenceAsWord, Text, contrasts
from tlrr_jax.models.tan2d.map_conv import TransformedKernels
from tlrr_jax.models.tan2d.trunk import Constants, Trunk, TrunkSettings, fuse
from tlrr_jax.records import FeatureDescription, Query, VideoRows

LSTM_LAYERS = 3
_MOST_WORDS = 512


@dataclasses.dataclass(frozen=True)
class Tan2DSettings(TrunkSettings):
    text: Text = "words"  # Or a frozen sentence encoder; see pretrained_text.py.
    glove: str | None = None  # A text file of frozen word vectors. Unset: they are learned.
    # How many of the file's first words the run keeps.
    glove_words: Annotated[int, Range(1)] = 400_000
    word_width: Annotated[int, Range(1)] = 300  # A GloVe file sets it.
    # It is raised to fit the longest training sentence. Longer queries are cut to it.
    max_words: Annotated[int, Range(1, _MOST_WORDS)] = 16
    strip_punctuation: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        pretrained_text.refuse_unused_glove(self.text, self.glove)

    def split(self, sentences: Sequence[str]) -> list[list[str]]:
        strip = self.strip_punctuation
        return [words.split_words(sentence, strip_punctuation=strip) for sentence in sentences]


class Tan2D(Trunk):
    settings: Tan2DSettings
    settings_type = Tan2DSettings
    # `max_words` holds each dataset's longest sentence.
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        name: {**Trunk.presets[name], "max_words": longest}
        for name, longest in {"charades": 16, "activitynet": 82, "tacos": 64}.items()
    }

    def build_layers(self, text_width: contract.TextWidth, rngs: nnx.Rngs) -> None:
        self.build_candidates(rngs)
        self.build_map(rngs)
        settings, width, dtype = self.settings, self.settings.width, self.settings.dtype
        self.words: words.WordVectors | SentenceAsWord = (
            words.WordVectors(
                len(self.vocabulary), settings.word_width, trained=settings.glove is None, rngs=rngs
            )
            if settings.text == "words"
            else SentenceAsWord(settings.text, self, text_width)
        )
        self.lstm = LSTM(self.words.width, width, LSTM_LAYERS, dtype=dtype, rngs=rngs)
        self.sentence = linear(width, width, dtype=dtype, rngs=rngs)
        self.match = Match(width, dtype, rngs) if settings.text == "tower" else None
        self.rescale_init()

    @classmethod
    def fit_settings(
        cls, settings: Tan2DSettings, train: Sequence[Query], features: FeatureDescription
    ) -> Tan2DSettings:
        longest = max(map(len, settings.split([query.sentence for query in train])), default=0)
        return dataclasses.replace(
            super().fit_settings(settings, train, features),
            max_words=max(settings.max_words, min(longest, _MOST_WORDS)),
            word_width=words.glove_width(settings.glove) if settings.glove else settings.word_width,
        )

    @classmethod
    def build_vocabulary(cls, settings: Tan2DSettings, sentences: Sequence[str]) -> Sequence[str]:
        if settings.text != "words":
            return ()
        # Words that training never shows keep their GloVe vectors: novel events need them most.
        if settings.glove:
            return words.glove_vocabulary(settings.glove, settings.glove_words)
        return words.vocabulary_of(settings.split(sentences))

    def initialize(self, train: Sequence[Query], rows: VideoRows, embed: Embed) -> None:
        if isinstance(self.words, SentenceAsWord):
            self.words.fit(train, embed)
        elif self.settings.glove:
            self.words.read_glove(self.settings.glove, self.vocabulary)

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        if isinstance(self.words, SentenceAsWord):
            return self.words.prepare(sentences, embed)
        split = self.settings.split(sentences)
        return words.word_ids(split, self.vocabulary, self.settings.max_words)

    def encode_video(self, video: Arrays) -> Arrays:
        clips = {"contrasts": contrasts(self.clip_means(video["rows"]))} if self.match else {}
        return {"candidates": self.encode_candidates(video), **clips}

    def logits(
        self, encoded: Arrays, text: Arrays, kernels: TransformedKernels | None = None
    ) -> Float[Array, "batch cells"]:
        vectors = self.words(text["words"])
        sentence = self.sentence(self.lstm(vectors, text["word_counts"]).sentence)
        fused = fuse(encoded["candidates"], sentence)
        if self.match:
            fused += self.cell_means(self.match(encoded["contrasts"], vectors))
        return self.score_map(fused, kernels)

    def loss(self, batch: Batch, bank: Bank | None, key: PRNGKeyArray) -> Float[Array, ""]:
        logits = self.logits(self.encode_video(batch.video), batch.queries.text)
        return optax.sigmoid_binary_cross_entropy(logits, self.targets(batch.spans)).mean()

    def precompute(self, bank: Bank | None, batch_size: int) -> Constants:
        return self.constants(batch_size)

    def predict(self, encoded: Arrays, queries: Queries, precomputed: Constants) -> Candidates:
        logits = self.logits(encoded, queries.text, precomputed.kernels)
        return self.candidates(logits, precomputed.hits)


MODEL = Tan2D
