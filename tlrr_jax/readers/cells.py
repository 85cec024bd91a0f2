"""Single values of a table: times, scores, sentences and names."""

import datetime
import math
import re
import unicodedata
from collections.abc import Iterable

from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.readers.text_files import shown

_NUMBERS = (int, float)
_CLOCK = re.compile(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,5}):([0-5]?\d(?:[.,]\d+)?)")
_PLAIN = re.compile(
    r"\d{1,9}(\.\d\d?)?", re.ASCII
)  # Most times look like this, and need no more checks.
_UNIT = re.compile(r"(?<=[\d ])(s|secs?|seconds?)$")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?")
# Thousands marks that cannot be taken for a decimal mark: 1,234.5 or 1.234,5 or 1 234.
_GROUPED = re.compile(r"\d{1,3}(?:([ '\u2019])\d{3}(?:[.,]\d+)?|([.,])\d{3}(?!\2)[.,]\d+)")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")  # 1,234 is 1.234 or 1234.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,\s']\d{3})+")
# Spreadsheets write TRUE and FALSE in their own language.
_YES = {"yes", "y", "true", "1", "right", "correct", "\u2713", "\u2714", "ja", "oui", "sí", "sim"}
_YES |= {"wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "prawda", "истина"}
_NO = {
    "no",
    "n",
    "false",
    "0",
    "wrong",
    "incorrect",
    "\u2717",
    "\u2718",
    "nein",
    "non",
    "nee",
    "não",
}
_NO |= {"falsch", "faux", "falso", "onwaar", "fałsz", "ложь"}
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_DECIMAL_MARK = re.compile(r"([.,])\d+$")


def decimal_marks(values: Iterable[object]) -> set[str]:
    """The decimal marks of the unambiguous values, which settle what `1,234` means."""
    distinct = {value for value in values if isinstance(value, str)}
    texts = {value if _PLAIN.fullmatch(value) else _bare(value) for value in distinct}
    marks = (
        _DECIMAL_MARK.search(text)
        for text in texts
        if ":" not in text and not _AMBIGUOUS.fullmatch(text)
    )
    return {mark[1] for mark in marks if mark}


def seconds(value: object, where: str, name: str, marks: Iterable[str] = ".") -> float:
    """A number, `1:15.5`, `00:01:15.500` or a spreadsheet's time. `marks` are decimal marks."""
    if isinstance(value, _NUMBERS) and not isinstance(value, bool) and abs(value) < 1e15:
        return float(value)
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return float(value)
    if value is None:
        raise InputError(f"{where}: {name} is empty.")
    result = math.nan
    if isinstance(value, datetime.timedelta):
        result = value.total_seconds()
    elif isinstance(value, datetime.time):
        result = value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    elif isinstance(value, str):
        text = _bare(value)
        if (either := _AMBIGUOUS.fullmatch(text)) and set(marks) != {either[1]}:
            raise InputError(
                f"{where}: {name} {value!r} could be {text.replace(',', '.')} or "
                f"{text.replace(either[1], '')} seconds. Write times with one decimal mark "
                "throughout, and no thousands mark."
            )
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1] or grouped[2], "")
        if _NUMBER.fullmatch(text):
            result = float(text.replace(",", "."))
        elif clock := _CLOCK.fullmatch(text):
            whole = int(clock[1] or 0) * 3600 + int(clock[2]) * 60
            result = round(whole + float(clock[3].replace(",", ".")), 9)
    if not math.isfinite(result):
        raise InputError(
            f"{where}: {name} {shown(value)} is not a time. Write 75.5, 1:15.5 or 00:01:15.500."
        )
    return float(result)


def milliseconds(value: object, where: str, name: str) -> float:
    """They are whole numbers as a rule, so `2,500` and `2.500` are both 2500."""
    if isinstance(value, str) and _THOUSANDS.fullmatch(value):
        value = re.sub(r"\D", "", value)
    if isinstance(value, datetime.time | datetime.timedelta) or ":" in str(value):
        raise InputError(f"{where}: {name} {shown(value)} is not a number of milliseconds.")
    return seconds(value, where, name)


def is_time(value: str) -> bool:
    bare = _bare(value)
    return bool(_NUMBER.fullmatch(bare) or _CLOCK.fullmatch(bare))


def yes_or_no(value: object, where: str, name: str) -> bool:
    word = _bare(str(value)).removesuffix(".0")
    if word not in _YES and word not in _NO:
        raise InputError(f"{where}: {name} is {shown(value)}. Write yes or no.")
    return word in _YES


def duration(value: object, where: str, marks: Iterable[str] = ".") -> float:
    result = seconds(value, where, "duration", marks)
    if result <= 0:
        raise InputError(f"{where}: the video's duration is {shown(value)}; it must be above 0.")
    return result


def score(value: object, where: str) -> float:
    """Any number, with either decimal mark."""
    bare = _bare(str(value)).removesuffix("%")
    if not _NUMBER.fullmatch(bare):
        raise InputError(f"{where}: the score {shown(value)} is not a number.")
    return float(bare.replace(",", "."))


def may_be_minutes(value: object, in_seconds: float) -> bool:
    """Whether this is what a spreadsheet makes of a typed `1:15`: hours and whole minutes."""
    if in_seconds <= 0 or in_seconds % 60:
        return False
    return isinstance(value, datetime.time | datetime.timedelta) or str(value).count(":") == 2


def text(value: object, where: str, name: str) -> str:
    """Trimmed text. A spreadsheet's or JSON's number is taken as it was typed."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise InputError(f"{where}: {name} {shown(value)} is not text.")
    result = "" if value is None else str(value).strip()
    if not result:
        raise InputError(f"{where}: {name} is empty.")
    if len(result) > limits.SENTENCE_CHARACTERS:
        raise InputError(
            f"{where}: {name} is longer than the limit of "
            f"{limits.SENTENCE_CHARACTERS:,} characters."
        )
    if result[0] == "'" and as_cell(result[1:]) == result:
        result = result[1:]
    if result.isascii():
        return result
    if re.search("[\ud800-\udfff]", result):
        raise InputError(f"{where}: {name} {shown(value)} is not valid Unicode.")
    return unicodedata.normalize("NFC", result).replace("\N{NO-BREAK SPACE}", " ")


def as_cell(value: str) -> str:
    """For a CSV cell: a spreadsheet would run what opens like a formula. `text` undoes it."""
    is_risky = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))
    return f"'{value}" if is_risky else value


def _bare(value: str) -> str:
    plain = unicodedata.normalize("NFKC", value[:100]).lower().replace("\u2212", "-")
    return _UNIT.sub("", plain.strip()).strip()
