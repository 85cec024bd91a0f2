"""Fingerprints of values and files, remembered so that large files are read once."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tlrr_jax import files

# File systems count time in steps, so a file this fresh can change again without a trace.
_SETTLED_SECONDS = 2.0


def of_value(value: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


def of_file(path: Path) -> str:
    """The SHA-256 of the content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def of_files(paths: Sequence[Path]) -> str:
    """Of the files' content. They are read again only if one has been touched or moved."""

    def compute() -> str:
        return of_value([of_file(path) for path in paths])

    stats = [path.stat() for path in paths]
    if any(time.time() - stat.st_ctime < _SETTLED_SECONDS for stat in stats):
        return compute()
    key = [
        (str(path.absolute()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for path, stat in zip(paths, stats, strict=True)
    ]
    return remembered(key, compute)


def remembered(key: Any, compute: Callable[[], Any]) -> Any:
    """What `compute` returned for this key before, in any process. JSON must hold both."""
    path = files.cache_folder("digests") / f"{of_value(key)}.json"
    if not path.exists():
        files.write_text(path, json.dumps(compute()))
    return json.loads(path.read_text(encoding="utf-8"))
