"""Where caches live, and how a file is written whole or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


def cache_folder(name: str) -> Path:
    """A folder under `TLRR_CACHE` (default `~/.cache/tlrr`). Deleting it only costs time."""
    return Path(os.environ.get("TLRR_CACHE") or "~/.cache/tlrr").expanduser() / name


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a scratch path, whose file or folder becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".incomplete-", dir=path.parent))
    try:
        yield scratch / path.name
        (scratch / path.name).replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
