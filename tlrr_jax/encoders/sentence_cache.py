"""Sentence vectors on disk: one SQLite file per encoder version, which processes may share.

SQLite's own locks fail on many network disks. So they are off, and processes take turns by a lease.
"""

import contextlib
import sqlite3
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tlrr_jax import digests, files, locks

_FORMAT = 3  # Raise it if the layout or locking changes, or the same weights give new vectors.
_CHECKSUM_BYTES = 4
# The last is what a damaged header or schema gives. A full disk has other codes.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class SentenceCache:
    """A damaged vector counts as missing, and a damaged file is begun again."""

    def __init__(self, encoder: str, revision: str) -> None:
        name = digests.of_value((_FORMAT, encoder, revision))
        self._path: Path = files.cache_folder("sentences") / f"{name}.sqlite"

    def read(self, sentences: set[str]) -> dict[str, np.ndarray]:
        return self._transact(lambda database: _intact(database, sentences))

    def add(self, sentences: Sequence[str], vectors: np.ndarray) -> dict[str, np.ndarray]:
        """Returns what is now stored: if another process wrote a sentence first, its vector."""
        fresh = dict(zip(sentences, vectors.astype("<f4"), strict=True))

        def write(database: sqlite3.Connection) -> dict[str, np.ndarray]:
            held = _intact(database, set(fresh))
            rows = (
                (s, v.tobytes() + _checksum(s, v.tobytes()))
                for s, v in fresh.items()
                if s not in held
            )
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
            return fresh | held

        return self._transact(write)

    def _transact[Result](self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        def attempt() -> Result:
            database = sqlite3.connect(f"{self._path.absolute().as_uri()}?nolock=1", uri=True)
            with contextlib.closing(database), database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS vectors (sentence TEXT PRIMARY KEY, vector BLOB)"
                )
                database.execute("BEGIN")
                return work(database)

        try:
            with locks.lease(self._path):
                try:
                    return attempt()
                except (sqlite3.Error, UnicodeDecodeError) as error:  # A message may quote damage.
                    if not _is_damage(error):
                        raise
                self._path.unlink(missing_ok=True)
                return attempt()
        except sqlite3.Error as error:
            raise OSError(f"Cannot use the cache {self._path}: {error}.") from error


def _is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE


def _intact(database: sqlite3.Connection, sentences: set[str]) -> dict[str, np.ndarray]:
    query, vectors = "SELECT CAST(vector AS BLOB) FROM vectors WHERE sentence = ?", {}
    for sentence in sentences:
        if (row := database.execute(query, (sentence,)).fetchone()) and row[0]:
            data, checksum = row[0][:-_CHECKSUM_BYTES], row[0][-_CHECKSUM_BYTES:]
            if checksum == _checksum(sentence, data):
                vectors[sentence] = np.frombuffer(data, "<f4")
    return vectors


def _checksum(sentence: str, vector: bytes) -> bytes:
    """SQLite has none of its own."""
    return zlib.crc32(sentence.encode() + vector).to_bytes(_CHECKSUM_BYTES, "little")
