"""Lists of verbs or nouns: bare, or a column of a table."""

import contextlib
import logging
import re
from collections.abc import Iterable
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.readers import cells, tables

_log = logging.getLogger(__name__)
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_WORD = re.compile(r"\w[\w'.-]*")


def read(path: Path, kind: str) -> list[str]:
    """Lower-case words: the column of this `kind`, "verb" or "noun", or else all of the file's."""
    content = tables.load(path)
    if isinstance(content, str):
        content = _COMMENT.sub("", content)
    filled = tables.filled_cells(content, path)
    words = _words(filled, path)
    # "word" may itself be a listed noun. It is a header if it stands first, alone or above counts.
    is_header = words[:1] == ["word"] and (
        len(_words(filled[:1], path)) == 1 or any(map(str.isdecimal, words))
    )
    column = "word" if is_header else kind
    if any(tables.named([word], [column]) for word in words):
        with contextlib.suppress(tables.NoHeaderError):
            table = tables.parse(content, path, [column])
            # Among bare words, only the first can be a header.
            if table.rows and (len(table.columns) > 1 or tables.named(filled[:1], [column])):
                _log.info("Reading the %ss of %s from below its header.", kind, path)
                words = _words(
                    (row.values[column] for row in table.rows if column in row.values), path
                )
    if not words:
        raise InputError(f"{path} lists no {kind}s.")
    return words


def _words(values: Iterable[object], path: Path) -> list[str]:
    texts = (cells.text(value, str(path), "a word").lower() for value in values)
    return list(dict.fromkeys(word for text in texts for word in _WORD.findall(text)))
