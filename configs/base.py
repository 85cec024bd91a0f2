"""Every config key, with its type and default. Experiment files change what they need."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from tlrr_jax.fields import Range

if TYPE_CHECKING:
    import ml_collections

StressTest = Literal["subject", "articles", "tense", "reversed", "rotated", "wrong_sentence"]


@dataclasses.dataclass(frozen=True)
class DataConfig:
    # Which annotations to read and how to split them.
    dataset: str = "custom"
    # A file or folder. Named datasets default to `data/NAME` under the working folder.
    annotations: str | None = None
    # Which of the annotations' columns are ours, where their names do not tell:
    # `query=Behavior,start=In`.
    columns: str | None = None
    # An HDF5 file, a folder of .npy or .npz files, or a folder of videos. Several streams of
    # features are joined: `a.h5,b.h5`.
    features: str | None = None
    # The encoder or backbone that made the features, such as "clip-b32" or "c3d". Only a name
    # that has a text encoder gives them a text side.
    # Unset: what `tlrr extract` recorded in the file, else "none".
    feature_space: str | None = None
    # Leave out videos that have no features, instead of stopping.
    skip_missing: bool = False
    # Gives a video's duration where neither the annotations nor the features record it.
    rows_per_second: float | None = None
    # Accept videos whose rows a second are far from nearly all others', as when rows are counted
    # in frames and a few videos have another frame rate.
    mixed_rates: bool = False
    # Four-fold cross-validation, 0 to 3: by source video for `qvhighlights` and for own rows
    # without a split, by verb for `charades_verbs`, and by activity for `*_activity` and `thumos`.
    fold: int | None = None
    # Train on only this many rows, to see what labels buy. The seed draws their videos.
    labels: Annotated[int | None, Range(1)] = None
    # The TFDS folder. Unset: `tfds` in the cache folder.
    cache: str | None = None


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    """Keys left unset take the model's recipe."""

    steps: Annotated[int | None, Range(0)] = None
    batch_size: Annotated[int | None, Range(1)] = None  # Over all devices and hosts.
    learning_rate: Annotated[float | None, Range(0)] = None
    # After choosing the length on carved validation data, train that long on all of train.
    refit: bool | None = None
    # The share of training videos carved out for validation, where the data has no `val`.
    validation_share: Annotated[float, Range(0)] = 0.15
    validations: Annotated[int, Range(1)] = 10  # How often to validate, evenly over the steps.
    checkpoint_seconds: float = 60.0  # The longest time between two checkpoints.
    accumulate: Annotated[int, Range(1)] = 1  # Micro-batches per step.
    # The size of the mesh axis that parameters are split over.
    parameter_shards: Annotated[int, Range(1)] = 1
    # Prepared videos beyond this size stream from disk. Unset: it follows the device's memory.
    resident_gib: float | None = None


@dataclasses.dataclass(frozen=True)
class EvalConfig:
    batch_size: Annotated[int, Range(1)] = 32
    top: Annotated[int, Range(5)] = 10  # Spans kept per query. R@5 needs five.
    on_train: bool = False  # Also score the training set.
    # Also ask each sentence of every video in its test set, and report detection mAP.
    every_occurrence: bool = False
    # Also ask each test set again under each of `stress_tests`, which costs a pass over it each.
    stress: bool = False
    stress_tests: tuple[StressTest, ...] = get_args(StressTest)


@dataclasses.dataclass(frozen=True)
class Config:
    seed: Annotated[int, Range(0)] = 0
    data: DataConfig = DataConfig()
    # `name` picks the model and `preset` its published settings for a dataset. Any other key is
    # a field of that model's `Settings`.
    model: dict[str, Any] = dataclasses.field(
        default_factory=lambda: {"name": "tlrr", "preset": "charades"}
    )
    train: TrainConfig = TrainConfig()
    eval: EvalConfig = EvalConfig()


def get_config() -> "ml_collections.ConfigDict":
    """The defaults. Only `model` accepts new keys."""
    import ml_collections  # Only config files need it, not the dataclasses above.

    config = ml_collections.ConfigDict(dataclasses.asdict(Config())).lock()
    config.model.unlock()
    return config
