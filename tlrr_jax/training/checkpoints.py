"""Asynchronous Orbax checkpoints of one stage of training, restored onto any mesh.

A checkpoint has an item of nested arrays for each tree that is saved, and the JSON item `progress`.

A checkpoint that fails to load is set aside only if it is proven to be damaged. Any other failure,
such as a network error, may pass, so it stops the run and leaves every checkpoint in place.
"""

import contextlib
import enum
import json
import logging
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from flax import traverse_util
from jax.experimental import multihost_utils
from jaxtyping import Array, PyTree, UInt32

from tlrr_jax import devices, files

FORMAT_VERSION = 2  # Format 1 had one flat item of arrays; see `_read_first_format`.

Items = dict[str, PyTree]  # Trees of arrays, by the name of their item.
Record = dict[str, Any]  # The JSON that is saved beside the arrays.
_Leaves = dict[str, Any]  # Arrays by path, such as `state/params/head/kernel`.

_log = logging.getLogger(__name__)
_PROGRESS = "progress"
_NO_STEP = -1
_CHUNK_BYTES = 2**24
# TensorStore raises only ValueError. These words in its message mean missing or corrupt data.
_TENSORSTORE_DAMAGE = re.compile(r"^(DATA_LOSS|NOT_FOUND|OUT_OF_RANGE)|Zstd-compressed|ZSTD_")


class _Verdict(enum.IntEnum):
    WHOLE = 0
    DAMAGED = 1
    UNREADABLE = 2  # It did not load, but its files may be fine.


class _Attempt(NamedTuple):
    """What came of one host's attempt to load a checkpoint."""

    verdict: _Verdict
    contents: tuple[_Leaves, Record] | None = None
    cause: str = ""


class _ChecksumError(ValueError):
    """The arrays loaded, but are not the ones that were saved."""


class Checkpoints:
    """Keeps the latest two checkpoints, so that there is one to fall back on."""

    def __init__(self, folder: epath.Path) -> None:
        self._folder = folder
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(2), cleanup_tmp_directories=True
        )
        with self._explaining_read_errors():
            self._manager = ocp.CheckpointManager(folder, options=options)

    def save(self, step: int, items: Items, record: Record) -> None:
        leaves = _by_path(items)
        record = record | {"format_version": FORMAT_VERSION, "checksum": int(_checksum(leaves))}
        parts = {name: ocp.args.StandardSave(tree) for name, tree in _nested(leaves).items()}
        args = ocp.args.Composite(**parts, **{_PROGRESS: ocp.args.JsonSave(record)})
        with self._explaining_write_errors():
            self._manager.save(step, args=args, force=True)

    def restore(self, like: Items) -> tuple[Items, Record] | None:
        """The newest whole checkpoint, with the structure and shardings of `like`.

        Each host loads the checkpoint by itself, so that a host that fails leaves no other waiting
        inside Orbax. The hosts then compare verdicts, and act only if all are the same.
        """
        targets = _by_path(like)
        while (step := self._newest_step()) != _NO_STEP:
            path = self._folder / str(step)
            attempt = _load_or_diagnose(path, targets)
            if not _hosts_agree(attempt.verdict) or attempt.verdict == _Verdict.UNREADABLE:
                raise _read_failure(path, attempt.cause or "another host could not load it")
            if attempt.contents:
                arrays, record = attempt.contents
                leaves = [devices.put(arrays[name], targets[name].sharding) for name in targets]
                return jax.tree.unflatten(jax.tree.structure(like), leaves), record
            self._set_aside(step, attempt.cause)
        return None

    def close(self) -> None:
        """Waits for the save in progress."""
        with self._explaining_write_errors():
            self._manager.close()

    def _newest_step(self) -> int:
        if files.is_remote(self._folder):
            steps = self._manager.all_steps()  # In a bucket, unfinished saves are numbered too.
        else:
            # Orbax's own list silently omits a folder whose `stat` fails.
            with self._explaining_read_errors():
                steps = [int(path.name) for path in self._folder.iterdir() if path.name.isdigit()]
        step = max(steps, default=_NO_STEP)
        if not _hosts_agree(step):
            raise _read_failure(self._folder, "the hosts see different checkpoints there")
        return step

    def _set_aside(self, step: int, cause: str) -> None:
        damaged = self._folder.parent / f"{self._folder.name}-{step}-damaged"
        _log.warning("Checkpoint %d is damaged (%s). Moving it to %s.", step, cause, damaged)
        if devices.is_writer():
            damaged.rmtree(missing_ok=True)
            (self._folder / str(step)).rename(damaged)
        multihost_utils.sync_global_devices("after setting aside")
        self._manager.reload()

    @contextlib.contextmanager
    def _explaining_read_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each storage client has its own kinds of error.
            raise _read_failure(self._folder, _summary(error)) from error

    @contextlib.contextmanager
    def _explaining_write_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            cause = str(error).partition(" [source")[0]
            raise OSError(
                f"Could not write a checkpoint to {self._folder}; earlier ones are whole. {cause}"
            ) from error


def _load_or_diagnose(path: epath.Path, targets: _Leaves) -> _Attempt:
    """Loads a checkpoint, or finds out whether its files are to blame.

    A read that fails can look like a missing or short file. So damage counts as proven only if
    every file can then be read directly, and a second attempt finds damage again.
    """
    attempt = _load(path, targets)
    if attempt.verdict != _Verdict.DAMAGED:
        return attempt
    try:
        _read_every_file(path)
    except Exception as error:
        return _Attempt(_Verdict.UNREADABLE, cause=_summary(error))
    return _load(path, targets)


def _load(path: epath.Path, targets: _Leaves) -> _Attempt:
    """Loads into this host's memory. Orbax's manager would wait for the other hosts."""
    on_host = {name: np.empty(array.shape, array.dtype) for name, array in targets.items()}
    try:
        read = _read_first_format if (path / "record").exists() else _read
        arrays, record = read(path, on_host)
        if record.pop("checksum", None) != int(_checksum(arrays)):
            raise _ChecksumError("its checksum differs")
    except Exception as error:
        verdict = _Verdict.DAMAGED if _suggests_damage(error) else _Verdict.UNREADABLE
        return _Attempt(verdict, cause=_summary(error))
    return _Attempt(_Verdict.WHOLE, (arrays, record))


def _read(path: epath.Path, like: _Leaves) -> tuple[_Leaves, Record]:
    record = _read_record(path / _PROGRESS)
    if (version := record.pop("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
        raise ValueError(
            f"it has format {version}; this tlrr reads up to {FORMAT_VERSION}. Upgrade"
        )
    items = {name: _read_arrays(path / name, tree) for name, tree in _nested(like).items()}
    return _by_path(items), record


def _read_first_format(path: epath.Path, like: _Leaves) -> tuple[_Leaves, Record]:
    """Its item `arrays` was flat, and called `state/params/head/bias` `0.params.head.bias`."""
    names = {}
    for name in like:
        item, *rest = name.split("/")
        names[name] = ".".join([{"state": "0", "best_weights": "1"}[item], *rest])
    arrays = _read_arrays(path / "arrays", {names[name]: like[name] for name in like})
    return {name: arrays[names[name]] for name in like}, _read_record(path / "record")


def _read_arrays(item: epath.Path, like: PyTree) -> PyTree:
    return ocp.StandardCheckpointHandler().restore(item, args=ocp.args.StandardRestore(like))


def _read_record(item: epath.Path) -> Record:
    return dict(ocp.JsonCheckpointHandler().restore(item))


def _suggests_damage(error: BaseException) -> bool:
    """Whether the error's root cause says that data is missing, malformed or changed."""
    if error.__cause__:
        return _suggests_damage(error.__cause__)
    kinds = (_ChecksumError, FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError)
    return isinstance(error, kinds) or bool(_TENSORSTORE_DAMAGE.search(str(error)))


def _read_every_file(folder: epath.Path) -> None:
    for path in folder.iterdir():
        if path.is_dir():
            _read_every_file(path)
            continue
        with path.open("rb") as file:
            while file.read(_CHUNK_BYTES):
                pass


def _hosts_agree(value: int) -> bool:
    """Waits for every host to give its value, and tells whether all gave the same."""
    return bool((multihost_utils.process_allgather(np.int32(value)) == value).all())


def _read_failure(path: epath.Path, cause: str) -> OSError:
    return OSError(
        f"Could not read {path}: {cause}. Every checkpoint is still in place, and the same command "
        "tries again. If one checkpoint keeps failing, move its folder away to use the one before."
    )


def _summary(error: BaseException) -> str:
    """The root cause in one line, without the source locations that TensorStore appends."""
    if error.__cause__:
        return _summary(error.__cause__)
    return re.split(r"\n| \[source", str(error))[0][:400].rstrip(".") or type(error).__name__


def _by_path(items: Items) -> _Leaves:
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(items)
    }


def _nested(leaves: _Leaves) -> Items:
    """Plain dictionaries, which open without our classes and outlive changes to Optax's."""
    return traverse_util.unflatten_dict(leaves, sep="/")


@jax.jit
def _checksum(leaves: _Leaves) -> UInt32[Array, ""]:
    """The sum of all values' bit patterns. Integer sums do not depend on order or sharding."""
    bits = (
        jax.lax.bitcast_convert_type(leaf.astype(float), jnp.uint32) for leaf in leaves.values()
    )
    return sum((array.sum() for array in bits), jnp.uint32(0))
