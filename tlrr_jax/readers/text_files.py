"""Text, JSON and JSON Lines files, with errors that name the file and line."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from tlrr_jax import limits
from tlrr_jax.errors import InputError

_NOT_MARKS = bytes(set(range(256)) - set(b'[]{}"'))
_NOT_SPACE = re.compile(r"\S")


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limits.FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {limits.FILE_BYTES >> 20} MiB.")
    return data


def decode(data: bytes, path: Path) -> str:
    """UTF-8, -16 or -32, with or without a byte-order mark. Lines end in `\\n`."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}:{line}: this is not Unicode text. Save the file as UTF-8 (in Excel, as "
            '"CSV UTF-8" or .xlsx).'
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}:{line}: holds a NUL character, so this is not a text file.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > limits.ROWS * 4:  # Indented JSON takes several lines a row.
        raise InputError(f"{path} has more than the limit of {limits.ROWS:,} rows.")
    return text


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


def is_json(text: str) -> bool:
    return re.match(r'\s*(\{|\[\s*[\[\]{"])', text) is not None


def parse_json(text: str, path: Path) -> list[tuple[str, dict[str, Any]]]:
    """The objects of JSON Lines, of a JSON list or of a lone object, each with its place."""
    _check_brackets(text, path)
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    found: list[tuple[str, Any]] = []
    line, begin, end = 1, 0, 0
    while start := _NOT_SPACE.search(text, end):
        line += text.count("\n", begin, start.start())
        begin = start.start()
        try:
            value, end = decoder.raw_decode(text, begin)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}.") from None
        except ValueError as error:
            raise InputError(f"{path}:{line}: not valid JSON: {error}.") from None
        count = len(value) if isinstance(value, list) else 1
        if len(found) + count > limits.ROWS:
            raise InputError(f"{path} has more than the limit of {limits.ROWS:,} rows.")
        if isinstance(value, list):
            found += [(f"{path}, item {k}", item) for k, item in enumerate(value, 1)]
        else:
            found.append((f"{path}:{line}", value))
    for where, value in found:
        if not isinstance(value, dict):
            raise InputError(f"{where}: expected a JSON object, not {shown(value)}.")
    return found


def read_json(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """`(place, object)` pairs, the place being `FILE:LINE` or `FILE, item N`."""
    return parse_json(read_text(path), path)


def shown(value: object) -> str:
    """A user's value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {shown(key)} appears twice")
    return result


def _check_brackets(text: str, path: Path) -> None:
    """Applies the limits before the parser spends memory or stack."""
    unescaped = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_MARKS), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~quotes & ~np.logical_xor.accumulate(quotes)]
    if len(brackets) > 2 * limits.JSON_CONTAINERS:
        raise InputError(
            f"{path} has more than the limit of {limits.JSON_CONTAINERS:,} lists and objects."
        )
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), 1, -1)
    if steps.cumsum().max(initial=0) > limits.JSON_DEPTH:
        raise InputError(
            f"{path} nests deeper than the limit of {limits.JSON_DEPTH}, or leaves brackets open."
        )
