"""Fingerprints of values and files, remembered so that large files are read once."""

import contextlib
import hashlib
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tlrr_jax import files, threads

if TYPE_CHECKING:
    from etils import epath

# File times are coarse, so a file changed this recently could change again and keep its time.
_SETTLED_SECONDS = 2.0


def of_bytes(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def of_value(value: Any) -> str:
    """The digest of anything that JSON can hold."""
    return of_bytes(json.dumps(value).encode())[:24]


def of_file(path: "Path | epath.Path") -> str:
    """The SHA-256 of the file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[arg-type]


def of_files(paths: Sequence[Path]) -> str:
    """One digest of the files' content. They are read again only if one was touched or moved."""

    def compute() -> str:
        return of_value(list(threads.map_in_order(of_file, paths)))

    stats = [path.stat() for path in paths]
    if not all(is_settled(stat.st_ctime, time.time()) for stat in stats):
        return compute()
    key = [
        (str(path.absolute()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for path, stat in zip(paths, stats, strict=True)
    ]
    return remembered(key, compute)


def is_settled(changed: float, looked_at: float) -> bool:
    """Whether a file's time of change, as it was when `looked_at`, will show any later change."""
    return looked_at - changed >= _SETTLED_SECONDS


def remembered(key: Any, compute: Callable[[], Any]) -> Any:
    """What `compute` returned for this key before, in any process. JSON must hold both."""
    path = files.cache_folder("digests") / f"{of_value(key)}.json"
    with contextlib.suppress(FileNotFoundError, ValueError):  # A damaged entry is made again.
        return json.loads(path.read_text(encoding="utf-8"))
    text = json.dumps(compute())
    files.write_text(path, text)
    return json.loads(text)
