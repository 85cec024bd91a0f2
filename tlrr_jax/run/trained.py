"""A trained model with all that it needs to answer, and how that is stored in a run folder."""

import dataclasses
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from etils import epath

from tlrr_jax import files
from tlrr_jax.configs.base import Config
from tlrr_jax.data_prep.recordings import Expected, KnownRecordings
from tlrr_jax.encoders.text import Embedder
from tlrr_jax.errors import InputError
from tlrr_jax.fields import build
from tlrr_jax.models import building
from tlrr_jax.models.contract import Model
from tlrr_jax.models.weights import weights_of, with_weights
from tlrr_jax.records import Query, VideoRows
from tlrr_jax.run import storage
from tlrr_jax.run.calibration import Calibration
from tlrr_jax.run.rejections import Rejections
from tlrr_jax.run.results import SplitResult
from tlrr_jax.run.storage import TrainingData
from tlrr_jax.run.supports import Supports

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """How far training has come, and which step the weights are from."""

    finished: bool = True
    step: int = 0
    seconds: float = 0.0  # Spent training, compilation and validation included.
    validation: SplitResult | None = None  # The scores that chose `step`.


@dataclasses.dataclass(frozen=True)
class Run:
    config: Config
    model: Model
    embed: Embedder
    supports: Supports = dataclasses.field(default_factory=Supports)
    data: TrainingData = dataclasses.field(default_factory=TrainingData)
    calibration: Calibration = dataclasses.field(default_factory=Calibration)
    outcome: Outcome = dataclasses.field(default_factory=Outcome)
    # The libraries, devices and model code that training began with. Empty if that is not known.
    trained_with: dict[str, Any] = dataclasses.field(default_factory=dict)
    rejections: Rejections = dataclasses.field(default_factory=Rejections)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], model_keys: Mapping[str, Any] | None = None
    ) -> "Run":
        """Only reads, so it also opens a run in training, at its best weights so far.

        `model_keys` changes settings that the weights do not depend on, such as `dtype`.
        """
        folder = storage.folder_at(path)
        run = cls.load_inputs(folder, model_keys)
        if not (folder / storage.WEIGHTS).exists():
            raise InputError(f"{folder} has no weights yet: training has not reached a validation.")
        run = run.with_stored_weights(folder / storage.WEIGHTS)
        if not run.outcome.finished:
            _log.info("%s is unfinished: using its weights of step %d.", folder, run.outcome.step)
        return run

    @classmethod
    def load_inputs(cls, folder: epath.Path, model_keys: Mapping[str, Any] | None = None) -> "Run":
        """All that is fixed before the first step. The model's weights are only shapes."""
        config = storage.read_config(folder)
        config = dataclasses.replace(config, model={**config.model, **(model_keys or {})})
        stored = storage.read_inputs(folder)
        embed = Embedder(stored.encoders)
        settings, words = building.settings_from(config.model), storage.read_vocabulary(folder)
        with storage.naming_damage(folder):
            model = building.new_model(
                config.model["name"], settings, stored.features, words, embed.width, seed=None
            )
        supports = _read_supports(folder)
        run = cls(config, model, embed, supports, stored.data, trained_with=stored.trained_with)
        if not (folder / storage.REJECTIONS).exists():
            return run
        rejections = Rejections(*storage.read_supports(folder, storage.REJECTIONS))
        return dataclasses.replace(run, rejections=rejections)

    def with_stored_weights(self, file: epath.Path) -> "Run":
        weights, record = storage.read_tensors(file)
        for name, expected in weights_of(self.model).items():
            if name not in weights or weights[name].shape != expected.shape:
                raise InputError(f"{file} has no {name} of shape {expected.shape}, as configured.")
        with storage.naming_damage(file):
            calibration = build(Calibration, record["calibration"])
            scores = record["outcome"].pop("validation")
            outcome = dataclasses.replace(
                build(Outcome, record["outcome"]),
                validation=scores and SplitResult.from_json(scores),
            )
        model = with_weights(self.model, jax.device_put(weights))
        return dataclasses.replace(self, model=model, calibration=calibration, outcome=outcome)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a new run folder, whole or not at all. In a bucket, the weights come last."""
        folder = storage.folder_at(path)
        storage.check_unused(folder)
        with files.atomic_folder(folder) as scratch:
            self.save_inputs(epath.Path(scratch))
            self.save_weights(epath.Path(scratch) / storage.WEIGHTS)

    def save_inputs(self, folder: epath.Path) -> None:
        config = dataclasses.asdict(self.config)
        config["model"] |= dataclasses.asdict(self.model.settings)
        version = {"format_version": storage.FORMAT_VERSION}
        files.write_json(folder / storage.CONFIG, version | config)
        stored = (self.model.features, self.embed.revisions, self.data, self.trained_with)
        files.write_json(folder / storage.INPUTS, dataclasses.asdict(storage.Inputs(*stored)))
        files.write_json(folder / storage.VOCABULARY, self.model.vocabulary)
        _write_supports(folder, self.supports)
        if rejected := self.rejections.queries:
            storage.write_supports(folder, rejected, self.rejections.arrays, storage.REJECTIONS)

    def save_weights(self, file: epath.Path) -> None:
        scores = self.outcome.validation
        record = {
            "calibration": dataclasses.asdict(self.calibration),
            "outcome": vars(self.outcome) | {"validation": scores and scores.to_json()},
        }
        storage.write_tensors(file, jax.device_get(weights_of(self.model)), record)

    @property
    def labelled(self) -> tuple[Query, ...]:
        """Every moment that the run has learnt from, right or wrong."""
        return self.supports.queries + self.rejections.queries

    @property
    def expects(self) -> Expected:
        """For the ingest, when this run is scored on further data or given further supports."""
        return Expected(
            self.model.features,
            self.embed.revisions,
            KnownRecordings(self.labelled),
            self.data.statistics,
        )

    def with_supports(self, queries: Sequence[Query], rows: VideoRows) -> "Run":
        """Adds labelled moments to the bank, without training. Those it holds are skipped."""
        if not (self.model.uses_supports or self.model.takes_examples):
            raise InputError(f"The model {self.config.model['name']!r} does not use supports.")
        held = {
            (query.recording, query.sentence, query.spans[0]) for query in self.supports.queries
        }
        new = [q for q in queries if (q.recording, q.sentence, q.spans[0]) not in held]
        if not new:
            return self
        supports = self.supports + Supports.build(
            self.model, new, rows, self.embed, self.data.scale, are_added=True
        )
        # The validation scores were measured with the smaller bank.
        outcome = dataclasses.replace(self.outcome, validation=None)
        return dataclasses.replace(self, supports=supports, outcome=outcome)


def _write_supports(folder: epath.Path, supports: Supports) -> None:
    arrays = {f"text/{name}": array for name, array in supports.text.items()}
    arrays |= {f"moment/{name}": array for name, array in supports.moment.items()}
    if supports.stretches is not None:
        arrays["stretches"] = supports.stretches
    storage.write_supports(folder, supports.queries, arrays)


def _read_supports(folder: epath.Path) -> Supports:
    queries, arrays = storage.read_supports(folder)
    text, moment = (
        {name.removeprefix(part): array for name, array in arrays.items() if name.startswith(part)}
        for part in ("text/", "moment/")
    )
    return Supports(queries, text, moment, stretches=arrays.get("stretches"))
