"""Claims a run folder: one trainer at a time, and never over a run of another model or data."""

import contextlib
import json
import logging
from typing import Any

from etils import epath

from tlrr_jax import config, devices, digests, files, locks
from tlrr_jax.configs.base import Config
from tlrr_jax.errors import InputError
from tlrr_jax.models import registry
from tlrr_jax.run import provenance, storage

_log = logging.getLogger(__name__)
# Keys that may change when a run is resumed. The data is compared by its fingerprint instead.
_FREE = (
    "data.",
    "eval.",
    "model.preset",
    "train.checkpoint_seconds",
    "train.parameter_shards",
    "train.resident_gib",
)
_LOCK = ".lock"


def name(resolved: Config, fingerprint: str) -> str:
    """A folder name for this run alone, so that the same command resumes it."""
    identity = json.dumps([_identity(resolved), fingerprint], sort_keys=True)
    digest = digests.of_bytes(identity.encode())[:8]
    return f"{resolved.data.dataset}-{resolved.model['name']}-{digest}"


def locked(folder: epath.Path) -> contextlib.AbstractContextManager[None]:
    """Refuses a second trainer. Buckets have no locks."""
    if files.is_remote(folder) or not devices.is_writer():
        return contextlib.nullcontext()
    return locks.held(folder / _LOCK, refusal=f"Another process is training in {folder}.")


def check_unused_or_same(folder: epath.Path, resolved: Config, fingerprint: str) -> None:
    if not (folder / storage.CONFIG).exists():
        for file in storage.CONTENTS:
            if (folder / file).exists():
                raise InputError(f"{folder} holds {file} but is not a run. Use another --workdir.")
        return
    stored = storage.read_config(folder)
    # The data comes first, as some settings are fitted to it. Another seed, though, is why the
    # data is split otherwise.
    if (folder / storage.INPUTS).exists() and stored.seed == resolved.seed:
        trained_on = storage.read_inputs(folder).data.fingerprint
        refuse_other_data(folder, trained_on, resolved, fingerprint, "Use another --workdir.")
    refuse_differences(folder, stored, resolved)


def check_same_code(folder: epath.Path, model: str) -> None:
    """Weights of a model that has since been edited would pass for the new code's."""
    if not (folder / storage.INPUTS).exists():
        return
    trained_with = storage.read_inputs(folder).trained_with
    if trained_with.get("model_source") in (None, provenance.model_source(model)):
        return
    changed = f"{registry.find(model)} has changed since {folder} was trained."
    remedy = "To train the new code, delete that folder or use another --workdir."
    if model not in registry.BUILT_IN:
        raise InputError(f"{changed} {remedy} --mode=eval scores the old weights.")
    _log.warning("%s %s", changed, remedy)  # A new release changes files, but not their meaning.


def check_unused_or_scored(out: epath.Path, run: epath.Path, *, force: bool) -> None:
    """An evaluation never replaces a run's own results, nor unless forced, another run's."""
    if (out / storage.CONFIG).exists():
        raise InputError(f"{out} holds a run. Name another --out.")
    if (out / storage.RESULTS).exists() and not force:
        results = storage.read_json(out / storage.RESULTS)
        if not isinstance(results, dict) or results.get("run") != str(run):
            raise InputError(
                f"{out / storage.RESULTS} holds other results. Name another --out, or add --force."
            )


def refuse_differences(
    folder: epath.Path,
    stored: Config,
    asked: Config,
    free: tuple[str, ...] = (),
    remedy: str = "Nothing was changed.",
) -> None:
    before, after = _identity(stored), _identity(asked)
    keys = ["model.name"] if before["model.name"] != after["model.name"] else sorted(before)
    # A key that only one side has was added or dropped by a release, at its default.
    differences = [
        f"{key} is {before[key]!r} there and {after[key]!r} here"
        for key in keys
        if key in after and before[key] != after[key] and key not in free
    ]
    if differences:
        raise InputError(f"{folder} holds another run: {'; '.join(differences)}. {remedy}")


def refuse_other_data(
    folder: epath.Path, stored: str | None, asked: Config, fingerprint: str, remedy: str
) -> None:
    if stored in (None, fingerprint):
        return
    before, after = config.flatten(storage.read_config(folder)), config.flatten(asked)
    changed = [
        f"{key} was {before[key]!r}"
        for key in before
        if key.startswith("data.") and before[key] != after[key]
    ]
    cause = "; ".join(changed) or "the labels or the features have changed since"
    raise InputError(f"{folder} was trained on other data ({cause}). {remedy}")


def _identity(resolved: Config) -> dict[str, Any]:
    values = json.loads(json.dumps(config.flatten(resolved)))  # Tuples are stored as lists.
    return {key: value for key, value in values.items() if not key.startswith(_FREE)}
