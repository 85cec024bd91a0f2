"""Where caches live, and how a file is written whole or not at all."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tlrr_jax.errors import InputError

if TYPE_CHECKING:
    from etils import epath

INCOMPLETE = ".incomplete-"  # Starts the name of a scratch folder, which a killed process leaves.


def cache_folder(name: str) -> Path:
    """A folder under `TLRR_CACHE` (default `~/.cache/tlrr`). Deleting it loses no data."""
    return Path(os.environ.get("TLRR_CACHE") or "~/.cache/tlrr").expanduser() / name


def check_writable(path: Path) -> None:
    """Whether `path` can be made. Commands ask before their work, not after it."""
    above = next(parent for parent in path.absolute().parents if parent.exists())
    if not above.is_dir():
        raise InputError(f"Cannot write {path}: {above} is a file.")
    if not os.access(above, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: the folder {above} is read-only for you.")


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a scratch path, whose file or folder becomes `path` if the block succeeds."""
    check_writable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=INCOMPLETE, dir=path.parent))
    try:
        yield scratch / path.name
        (scratch / path.name).replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextlib.contextmanager
def atomic_folder(folder: "Path | epath.Path") -> Iterator["Path | epath.Path"]:
    """Yields a place for the files of a new or empty folder, which gets them on success."""
    if is_remote(folder):
        yield folder  # A bucket cannot rename.
    elif not folder.exists():
        with atomic_path(Path(folder)) as scratch:
            yield scratch
    else:  # It may be a mounted volume or a shell's current folder, so it is not replaced.
        with tempfile.TemporaryDirectory(prefix=INCOMPLETE, dir=folder) as inside:
            yield Path(inside)
            for file in sorted(Path(inside).iterdir()):
                file.replace(Path(folder) / file.name)


def write_bytes(path: "Path | epath.Path", data: bytes) -> None:
    """Writes a local file or a bucket's object, whole or not at all."""
    if is_remote(path):
        path.write_bytes(data)  # An object appears only once it is complete.
        return
    with atomic_path(Path(path)) as scratch, scratch.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_text(path: "Path | epath.Path", text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: "Path | epath.Path", value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def is_remote(path: "str | os.PathLike[str]") -> bool:
    return "://" in os.fspath(path)
