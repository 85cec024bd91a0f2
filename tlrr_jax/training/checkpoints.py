"""Asynchronous Orbax checkpoints of one stage of training, restored onto any mesh."""

import contextlib
import logging
import re
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from etils import epath
from jax.experimental import multihost_utils
from jaxtyping import Array, PyTree

from tlrr_jax import devices

_log = logging.getLogger(__name__)
# Failures of the machine or the network, after which the checkpoint may well be whole.
_NOT_DAMAGE = re.compile(
    "MemoryError|ConnectionError|Timeout|Permission|"
    "RESOURCE_EXHAUSTED|UNAVAILABLE|DEADLINE_EXCEEDED|PERMISSION_DENIED"
)


class Checkpoints:
    """Keeps the latest two, so that there is one to fall back on."""

    def __init__(self, folder: epath.Path) -> None:
        self._folder = folder
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(2), cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    def save(self, step: int, arrays: PyTree, record: dict[str, Any]) -> None:
        leaves = _named_leaves(arrays)
        record = record | {"checksum": int(_checksum(leaves))}
        items = ocp.args.Composite(
            arrays=ocp.args.StandardSave(leaves), record=ocp.args.JsonSave(record)
        )
        with self._naming_failures():
            self._manager.save(step, args=items, force=True)

    def restore(self, like: PyTree) -> tuple[PyTree, dict[str, Any]] | None:
        """The newest whole checkpoint, laid out as `like` is."""
        items = ocp.args.Composite(
            arrays=ocp.args.StandardRestore(_named_leaves(like)), record=ocp.args.JsonRestore()
        )
        for step in sorted(self._manager.all_steps(), reverse=True):
            try:
                stored = self._manager.restore(step, args=items)
                record = dict(stored["record"])
                if record.pop("checksum") != int(_checksum(stored["arrays"])):
                    raise ValueError("its checksum differs")
            except Exception as error:  # Orbax and TensorStore raise many kinds.
                if _NOT_DAMAGE.search(f"{error!r} {error.__cause__!r}"):
                    raise OSError(f"Could not read {self._folder / str(step)}: {error}") from error
                self._set_aside(step, error)
                continue
            leaves = [stored["arrays"][name] for name in _named_leaves(like)]
            return jax.tree.unflatten(jax.tree.structure(like), leaves), record
        return None

    def close(self) -> None:
        """Waits for the save in progress."""
        with self._naming_failures():
            self._manager.close()

    def _set_aside(self, step: int, error: Exception) -> None:
        damaged = self._folder.parent / f"{self._folder.name}-{step}-damaged"
        cause = str(error).partition("\n")[0][:200]
        _log.warning("Checkpoint %d is damaged (%s). Moving it to %s.", step, cause, damaged)
        multihost_utils.sync_global_devices("before setting aside")
        if devices.is_writer():
            damaged.rmtree(missing_ok=True)
            (self._folder / str(step)).rename(damaged)
        multihost_utils.sync_global_devices("after setting aside")
        self._manager.reload()

    @contextlib.contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            cause = str(error).partition(" [source")[0]
            raise OSError(
                f"Could not write a checkpoint to {self._folder}; earlier ones are whole. {cause}"
            ) from error


def _named_leaves(tree: PyTree) -> dict[str, Array]:
    """A flat layout, which does not depend on the classes that the libraries use for state."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").replace("/", "."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


@jax.jit
def _checksum(leaves: dict[str, Array]) -> Array:
    """An integer sum of all bits, which no sharding or order of addition changes."""
    bits = (
        jax.lax.bitcast_convert_type(leaf.astype(float), jnp.uint32) for leaf in leaves.values()
    )
    return sum((array.sum() for array in bits), jnp.uint32(0))
