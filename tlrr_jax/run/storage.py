"""The run folder's layout, and its files' formats. Imports no JAX, so reports start quickly."""

import contextlib
import dataclasses
import json
import os
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath

from tlrr_jax import fields, files
from tlrr_jax.configs.base import Config
from tlrr_jax.errors import InputError
from tlrr_jax.records import FeatureDescription, FeatureStatistics, Query
from tlrr_jax.run import migrations
from tlrr_jax.run.stretches import Scale

FORMAT_VERSION = 3  # `migrations.py` says what older ones lack.

CONFIG = "config.json"
INPUTS = "inputs.json"
VOCABULARY = "vocabulary.json"
SUPPORTS = "supports.safetensors"
REJECTIONS = "rejections.safetensors"  # Only if the run learnt from moments marked wrong.
WEIGHTS = "weights.safetensors"
HISTORY = "history.json"
RESULTS = "results.json"
PREDICTIONS = "predictions"
DETAILS = "details"
CHECKPOINTS = "checkpoints"
CURVES = "curves"
CONTENTS = (INPUTS, VOCABULARY, SUPPORTS, WEIGHTS, RESULTS, PREDICTIONS, DETAILS, CHECKPOINTS)

_RECORD = "record.json"  # The tensor of a safetensors file that holds its JSON, as UTF-8.


@dataclasses.dataclass(frozen=True)
class TrainingData:
    """What a run was trained on. Imported weights have no fingerprint."""

    fingerprint: str | None = None
    generated: bool = False
    video_seconds: float | None = None  # The median duration.
    scale: Scale | None = None  # Of a model that scans, if it was trained on stretches of this.
    first_validation_rule: bool = True  # As in formats 1 and 2; see `migrations`.
    statistics: FeatureStatistics | None = None  # Of the features. Not in formats 1 and 2.


@dataclasses.dataclass(frozen=True)
class Inputs:
    """`inputs.json`."""

    features: FeatureDescription
    encoders: dict[str, dict[str, str]]
    data: TrainingData
    trained_with: dict[str, Any] = dataclasses.field(default_factory=dict)  # Not in format 1.


def folder_at(path: str | os.PathLike[str]) -> epath.Path:
    """A local folder, made absolute, or a `gs://` address."""
    folder = epath.Path(os.fspath(path))
    return folder if files.is_remote(path) else folder.expanduser().resolve()


def check_unused(folder: epath.Path) -> None:
    """Whether a new run may be saved here. What a killed save left behind does not count."""
    if folder.exists() and not (folder.is_dir() and _holds_only_leftovers(folder)):
        raise InputError(f"{folder} is not empty. Name a new folder for the run.")


def _holds_only_leftovers(folder: epath.Path) -> bool:
    """A bucket has no scratch folder: a save writes our config first, and the weights last."""
    names = {path.name for path in folder.iterdir() if not path.name.startswith(files.INCOMPLETE)}
    if files.is_remote(folder) and names <= {CONFIG, INPUTS, VOCABULARY, SUPPORTS, REJECTIONS}:
        with contextlib.suppress(InputError):
            read_config(folder)
            return True
    return not names


def read_json(path: epath.Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        if not path.parent.is_dir():
            raise InputError(f"There is no run folder at {path.parent}.") from None
        raise InputError(f"{path.parent} has no {path.name}: it is not a whole run.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def read_versioned(file: epath.Path) -> dict[str, Any]:
    """`config.json` or `results.json`, of a format that this release knows."""
    stored = read_json(file)
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{file} was not written by tlrr: {file.parent} is not a run.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{file} has run format {version}; this tlrr reads up to {FORMAT_VERSION}. Upgrade."
        )
    return stored


def read_config(folder: epath.Path) -> Config:
    """The config that the run was trained with, every default filled in."""
    stored = read_versioned(folder / CONFIG)
    with naming_damage(folder / CONFIG):
        added = migrations.added_settings(stored.pop("format_version"), stored["model"]["name"])
        stored["model"] = added | stored["model"]
        config = fields.build(Config, stored)
        if not all(isinstance(config.model.get(key, ""), str) for key in ("name", "preset")):
            raise TypeError("model.name or model.preset is not text")
    return config


def added_model_keys(folder: epath.Path, model: str) -> dict[str, Any]:
    """The settings that the model gained after this folder's run began; see `migrations`."""
    if not (folder / CONFIG).exists():
        return {}
    return migrations.added_settings(read_versioned(folder / CONFIG)["format_version"], model)


def read_inputs(folder: epath.Path) -> Inputs:
    stored = read_json(folder / INPUTS)
    with naming_damage(folder / INPUTS):
        return fields.build(Inputs, stored)


def read_vocabulary(folder: epath.Path) -> list[str]:
    words = read_json(folder / VOCABULARY)
    if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
        raise InputError(f"{folder / VOCABULARY} is damaged: it is not a list of words.")
    return words


@contextlib.contextmanager
def naming_damage(file: epath.Path) -> Iterator[None]:
    """Within the block, a missing key or a wrong type becomes an error that names the file."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} is damaged: {error}") from None


def answer_paths(folder: epath.Path, split: str) -> tuple[epath.Path, epath.Path]:
    """A split's predictions and details. Users name splits, so `/` and the like are escaped."""
    name = f"{urllib.parse.quote(split, safe=' ')}.jsonl"
    return folder / PREDICTIONS / name, folder / DETAILS / name


def write_tensors(file: epath.Path, arrays: Mapping[str, np.ndarray], record: object) -> None:
    """One file for arrays and the record that describes them, so that they never disagree."""
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    tensors[_RECORD] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    files.write_bytes(file, safetensors.numpy.save(tensors))


def read_tensors(file: epath.Path) -> tuple[dict[str, np.ndarray], Any]:
    try:
        arrays = safetensors.numpy.load(file.read_bytes())
        return arrays, json.loads(arrays.pop(_RECORD).tobytes())
    except (safetensors.SafetensorError, FileNotFoundError, KeyError, ValueError) as error:
        raise InputError(f"{file} is missing or damaged: {error}") from None


def write_supports(
    folder: epath.Path,
    queries: Sequence[Query],
    arrays: Mapping[str, np.ndarray],
    name: str = SUPPORTS,
) -> None:
    rows = [
        [q.id, q.video, q.sentence, *q.spans[0], q.duration, q.recording, q.content]
        for q in queries
    ]
    write_tensors(folder / name, arrays, rows)


def read_supports(
    folder: epath.Path, name: str = SUPPORTS
) -> tuple[tuple[Query, ...], dict[str, np.ndarray]]:
    """The run's labelled moments, and the arrays that its model keeps of them."""
    arrays, rows = read_tensors(folder / name)
    with naming_damage(folder / name):
        return tuple(_support(*row) for row in rows), arrays


def _support(
    id_: str,
    video: str,
    sentence: str,
    start: float,
    end: float,
    duration: float,
    recording: str = "",  # These two are not in formats 1 and 2.
    content: str | None = None,
) -> Query:
    spans = ((float(start), float(end)),)
    return Query(id_, video, sentence, spans, float(duration), recording=recording, content=content)
