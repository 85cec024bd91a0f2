"""Names files by their content, without reading an unchanged file twice."""

import hashlib
import time
from pathlib import Path

from tlrr_jax import files

# A file this fresh could change again within one tick of a file system's clock.
_SETTLED_SECONDS = 2.0


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, remembered until its size or times change."""
    stat = path.stat()
    identity = (path.resolve(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    memo = files.cache_folder("digests") / short_digest(identity)
    if memo.exists():
        return memo.read_text()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if time.time() - stat.st_ctime > _SETTLED_SECONDS:
        files.write_text(memo, digest)
    return digest


def short_digest(value: object) -> str:
    """A file name for a value made of strings, numbers, paths and tuples."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
