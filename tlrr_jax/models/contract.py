"""What a model offers. The loop, the evaluator and `Localizer` know nothing else about it.

A model sees arrays, never files, and its times are fractions of the video's duration. Methods
run in three places:

- on the host, once per run: `fit_settings`, `build_vocabulary`, `initialize`, `consult`;
- on the host, once per video, sentence or labelled moment: `prepare_*`;
- under `jax.jit`, on batches: `loss`, `precompute`, `encode_video`, `predict`.

A support is a labelled moment that a model may draw on when it answers, and the bank holds them.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from tlrr_jax.records import FeatureDescription, Query, Rows, Span, VideoRows

HostArrays = dict[str, np.ndarray]
Arrays = dict[str, Array]
# (encoder name, sentences) -> unit vectors from a frozen text encoder, each computed once.
Embed = Callable[[str, Sequence[str]], Float[np.ndarray, "sentences width"]]
TextWidth = Callable[[str], int]  # A text encoder's name -> the width of its vectors.


@dataclasses.dataclass(frozen=True)
class Settings:
    """The `model.*` keys. A model adds its own by subclassing."""

    use_text: bool = True  # False: every sentence is replaced by one and the same.
    use_video: bool = True  # False: every video's rows are zero.
    dtype: Literal["float32", "bfloat16"] = "float32"  # Products use it; weights stay float32.
    nms: float = 0.5  # Answers overlapping a better one by more IoU than this are dropped.
    sentence_encoder: str = "minilm"  # The frozen text encoder, for models that use one.


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How a model is trained, where `train.*` does not say."""

    steps: int
    batch_size: int
    learning_rate: float
    refit: bool = False  # Once validation has chosen the steps, train again on all the labels.
    # Predict with a moving average of the weights, whose memory is this share of the steps taken.
    averaging: float = 0.0
    # For a model that hardly overfits: validation must favour an early step by this many standard
    # errors before it is chosen over the last.
    late_bias: float = 0.0


class Bank(NamedTuple):
    """The labelled moments that a model may draw supports from."""

    text: Arrays  # From `prepare_text`, a row per support.
    moment: Arrays  # From `prepare_support`.
    spans: Float[Array, "supports 2"]
    duration: Float[Array, " supports"]  # The seconds that each support's video lasts.
    source: Int[Array, " supports"]  # A number for each recording; -1 marks a padding row.


class Queries(NamedTuple):
    """A batch of sentences."""

    text: Arrays  # From `prepare_text`.
    duration: Float[Array, " batch"]  # The seconds that each query's video lasts.
    source: Int[Array, " batch"]  # As `Bank.source`; -1 if no support is of this recording.
    # True asks the model to treat the event as never seen, say by hiding the closest supports.
    # Only validation sets it.
    novel: Bool[Array, " batch"]
    # Whether what is read starts, and ends, at the video's edge or at a cut. None: at both.
    closed: Bool[Array, "batch 2"] | None = None


class Batch(NamedTuple):
    """Training examples."""

    video: Arrays  # From `prepare_video`, a row per query.
    queries: Queries
    # The query's own span first. A query with fewer spans than others repeats its first.
    spans: Float[Array, "batch spans 2"]


class Candidates(NamedTuple):
    """Scored spans in any order, before NMS. A score of -inf marks padding."""

    spans: Float[Array, "batch candidates 2"]
    scores: Float[Array, "batch candidates"]
    # The chance that a span reaches IoU 0.5 if the event is in the video. The confidence that
    # users see is this, calibrated, times the presence.
    confidence: Float[Array, "batch candidates"] | None = None
    # A logit that the event is in the video at all. Any scale will do, as a run calibrates it.
    presence: Float[Array, " batch"] | None = None
    supports: Int[Array, "batch used"] | None = None  # Rows of the bank, heaviest first.
    support_weights: Float[Array, "batch used"] | None = None  # 0 marks padding.
    # The chance that each span is the true one; they add up to 1. A model that `scans` gives it.
    chances: Float[Array, "batch candidates"] | None = None


def may_support(queries: Queries, bank: Bank) -> Bool[Array, "batch supports"]:
    """A support never comes from the query's own recording, and a padding row is no support."""
    return (queries.source[:, None] != bank.source) & (bank.source >= 0)


def fitted[ValueT](setting: ValueT | None) -> ValueT:
    """Narrows the type of a setting that is None only until `fit_settings` fills it in."""
    assert setting is not None, "fit_settings has not run"
    return setting


class Model(nnx.Module):
    """`nnx.Param`s are trained; every other `nnx.Variable` is checkpointed with them."""

    settings: Settings  # A model narrows this to its `settings_type`, so that mypy checks its keys.
    settings_type: ClassVar[type[Settings]] = Settings
    # Published settings by `model.preset`: "charades", "activitynet" or "tacos".
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    needs_labels: ClassVar[bool] = True
    needs_video: ClassVar[bool] = True  # False: it also trains where there are no features.
    uses_supports: ClassVar[bool] = False
    # It has no bank of training labels, but moments that are added to a run turn its sentences.
    takes_examples: ClassVar[bool] = False
    # The loss of a batch is not the mean of its examples' losses, so it cannot be accumulated.
    couples_examples: ClassVar[bool] = False
    # True: a long video is scanned first, and the model reads only stretches around the likely
    # places, in training too. Its `text_space` or its `lead` says what the scan looks for.
    # False: evaluation shows it whole videos, and `locate` slides a window over long ones.
    scans: ClassVar[bool] = False

    def __init__(
        self,
        settings: Settings,
        features: FeatureDescription,
        vocabulary: Sequence[str],
        *,
        text_width: TextWidth,
        rngs: nnx.Rngs,
    ) -> None:
        self.settings, self.features, self.vocabulary = settings, features, tuple(vocabulary)
        self.build_layers(text_width, rngs)

    def build_layers(self, text_width: TextWidth, rngs: nnx.Rngs) -> None:
        """Creates the variables. It also runs under `nnx.eval_shape`, to restore stored weights."""

    @classmethod
    def fit_settings(
        cls, settings: Any, train: Sequence[Query], features: FeatureDescription
    ) -> Any:
        """Fills in settings that follow from the data. `train` holds no validation queries."""
        return settings

    @classmethod
    def build_vocabulary(cls, settings: Any, sentences: Sequence[str]) -> Sequence[str]:
        """The words that a model with its own word vectors knows, from training sentences."""
        return ()

    def initialize(self, train: Sequence[Query], rows: VideoRows, embed: Embed) -> None:
        """Sets variables that are fitted rather than trained, before anything is prepared."""

    def recipe(self, examples: int) -> Recipe:
        """The default training for this many queries. Zero steps mean nothing to train."""
        raise NotImplementedError

    def optimizer(self, learning_rate: float, steps: int) -> optax.GradientTransformation:
        return optax.adam(learning_rate)

    def candidate_spans(self) -> Float[np.ndarray, "candidates 2"] | None:
        """The fixed grid that answers come from, if there is one."""
        return None

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        """Arrays of the same shapes for every video. They must not depend on trained weights."""
        raise NotImplementedError

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        """A row per sentence, whose shape and content do not depend on the other sentences."""
        raise NotImplementedError

    def meanings(self, sentences: Sequence[str], embed: Embed) -> Float[np.ndarray, "sentences _"]:
        """The unit vectors by which a model with supports relates sentences to each other."""
        return embed(self.settings.sentence_encoder, sentences)

    def prepare_support(self, rows: Rows, duration: float, span: Span) -> HostArrays:
        """What the bank keeps of the moment `span` (in seconds), if the model uses supports."""
        return {}

    def prepare_supports(
        self, rows: Rows, duration: float, spans: Sequence[Span]
    ) -> list[HostArrays]:
        """The same for all moments of one video. Override this instead if they can share work."""
        return [self.prepare_support(rows, duration, span) for span in spans]

    def consult(self, queries: Queries, bank: Bank) -> HostArrays:
        """What `loss` takes from the bank that no trained weight changes, a row per query.

        It is called with all the queries that training draws, and joins the arrays of their `text`.
        """
        return {}

    def loss(self, batch: Batch, bank: Bank | None, key: PRNGKeyArray) -> Float[Array, ""]:
        """The mean over the batch. All randomness comes from `key`, so that resuming is exact.

        It may update variables that are not `nnx.Param`s, such as batch statistics.
        """
        raise NotImplementedError

    def precompute(self, bank: Bank | None, batch_size: int) -> PyTree:
        """Work that depends on the weights and the bank alone, done once for `predict`."""
        return bank

    def encode_video(self, video: Arrays) -> PyTree:
        """Work that does not depend on the sentence. Every leaf has a row per video."""
        return video

    def predict(self, encoded: PyTree, queries: Queries, precomputed: PyTree) -> Candidates:
        """`encoded` has a row per query. An answer does not depend on the rest of the batch."""
        raise NotImplementedError

    @property
    def text_space(self) -> str | None:
        """The text encoder whose vectors the model compares with rows, if it does."""
        return None

    def lead(self, queries: Queries, precomputed: PyTree) -> Float[Array, "batch width"] | None:
        """A direction in feature space along which rows of the event stand out, for the scan.

        None: the sentence's own vector in `text_space`.
        """
        return None
