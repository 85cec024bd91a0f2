"""What `locate` is asked: sentences from a file, and for `--own-video`, each one's video."""

import logging
from collections.abc import Collection
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.readers import cells, columns, names, tables

_log = logging.getLogger(__name__)


def read_sentences(path: Path) -> list[str]:
    """A table's `query` column, or a text's lines. Each sentence once."""
    if path.suffix.lower() in tables.SUFFIXES:
        table = tables.read(path, ["query"])
        sentences = [cells.text(row.values.get("query"), row.where, "query") for row in table.rows]
        if table.header and columns.named(table.header.names, ["video"]):
            _log.info("%s also names videos. To ask only those, add --own-video.", path)
    else:
        sentences = [str(cell).strip() for cell in tables.filled_cells(tables.load(path), path)]
    if not sentences:
        raise InputError(f"{path} holds no sentences.")
    return list(dict.fromkeys(sentences))


def read_pairs(path: Path, videos: Collection[str], place: object) -> list[tuple[str, str]]:
    """Each row's video, as one of `videos`, and its sentence. Each pair once."""
    find, pairs = names.Finder(videos), []
    for row in tables.read(path, ["video", "query"]).rows:
        written, sentence = (
            cells.text(row.values.get(name), row.where, name) for name in ("video", "query")
        )
        if (video := find(written)) is None:
            hint = names.suggestion(written, videos)
            raise InputError(f"{row.where}: {place} has no video {written!r}.{hint}")
        pairs.append((video, sentence))
    if not pairs:
        raise InputError(f"{path} holds no sentences.")
    return list(dict.fromkeys(pairs))
