"""Training curves, as TensorBoard events and as `history.json` for reports."""

import os
import sys
from typing import Any

from etils import epath

from tlrr_jax import devices, files
from tlrr_jax.run import storage


class Curves:
    """Appends to `history`, which the checkpoint carries. Only the writing host touches files."""

    def __init__(
        self, folder: epath.Path, stage: str, history: list[dict[str, Any]], step: int
    ) -> None:
        self._folder, self._history = folder / storage.CURVES / stage, history
        self._events = None
        if devices.is_writer():
            # TensorBoard forgets what an interrupted attempt logged after its last checkpoint.
            self._events = _event_writer(os.fspath(self._folder), purge_step=step + 1)

    def add(self, step: int, values: dict[str, float]) -> None:
        self._history.append({"step": step, **values})
        if self._events:
            for name, value in values.items():
                self._events.add_scalar(name, value, step)

    def flush(self) -> None:
        if self._events:
            self._events.flush()
            files.write_json(self._folder / storage.HISTORY, self._history)

    def __enter__(self) -> "Curves":
        return self

    def __exit__(self, *_: object) -> None:
        if self._events:
            self._events.close()


def _event_writer(folder: str, purge_step: int) -> Any:
    """tensorboardX imports PyTorch for one type hint, which takes 2 s. None there forbids it."""
    is_hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
    try:
        from tensorboardX import SummaryWriter
    finally:
        if is_hidden:
            del sys.modules["torch"]
    return SummaryWriter(folder, purge_step=purge_step)
