"""Lists of verbs or nouns: bare, or a column of a table."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

from tlrr_jax.data_prep import cells, tables
from tlrr_jax.errors import InputError

_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_WORD = re.compile(r"\w[\w'.-]*")


def read(path: Path, kind: str) -> list[str]:
    """Lower-case words: the column of this `kind`, "verb" or "noun", or else all of the file's."""
    content = tables.load(path)
    if isinstance(content, str):
        content = _COMMENT.sub("", content)
    words = _words(tables.filled_cells(content, path), path)
    # Anywhere but first, "word" is a noun like any other.
    column = "word" if words[:1] == ["word"] else kind
    if any(tables.named([word], [column]) for word in words):
        with contextlib.suppress(tables.NoHeaderError):
            rows = tables.parse(content, path, [column]).rows
            words = _words((row.values[column] for row in rows if column in row.values), path)
    if not words:
        raise InputError(f"{path} lists no {kind}s.")
    return words


def _words(values: Iterable[object], path: Path) -> list[str]:
    texts = (cells.text(value, str(path), "a word").lower() for value in values)
    return list(dict.fromkeys(word for text in texts for word in _WORD.findall(text)))
