"""Dataclasses from plain values or flags' text, each converted to its field's type and checked.

A field states its range beside its type: `width: Annotated[int, Range(1, 4096)] = 512`.
"""

import dataclasses
import math
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from tlrr_jax.errors import InputError, unknown

_TRUTH = {"true": True, "false": False, "1": True, "0": False}


@dataclasses.dataclass(frozen=True)
class Range:
    """Both ends are allowed. It holds for each item of a tuple, and None passes."""

    least: float
    most: float = math.inf

    def check(self, value: Any, key: str) -> None:
        items = value if isinstance(value, tuple) else [value]
        if value is None or (items and all(self.least <= item <= self.most for item in items)):
            return
        between = f"between {self.least} and {self.most}"
        allowed = f"at least {self.least}" if self.most == math.inf else between
        raise InputError(f"{key} must be {allowed}, not {value}.")


def build[RecordT](record: type[RecordT], values: Mapping[str, Any], prefix: str = "") -> RecordT:
    hints = typing.get_type_hints(record, include_extras=True)
    for name in values.keys() - hints.keys():
        raise unknown("config key", prefix + name, [prefix + known for known in hints])
    return record(**{name: _field(hints[name], values[name], prefix + name) for name in values})


def _field(hint: Any, value: Any, key: str) -> Any:
    if typing.get_origin(hint) is Annotated:
        value = _field(hint.__origin__, value, key)
        for allowed in filter(lambda note: isinstance(note, Range), hint.__metadata__):
            allowed.check(value, key)
        return value
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return build(hint, value, f"{key}.")
    try:
        return _convert(hint, value)
    except (AttributeError, KeyError, TypeError, ValueError):
        expected = hint.__name__ if isinstance(hint, type) else str(hint).replace("typing.", "")
        raise InputError(f"{key} must be {expected}, not {value!r}.") from None


def _convert(hint: Any, value: Any) -> Any:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return None if value in (None, "None") else _convert(members[0], value)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return build(hint, value)
    if origin is dict:
        return {name: _convert(members[1], item) for name, item in value.items()}
    if origin is Literal:
        return {str(member): member for member in members}[str(value)]
    if origin is tuple:
        items = value.strip("()[]").split(",") if isinstance(value, str) else value
        return tuple(_convert(members[0], item) for item in items if item != "")
    if hint is bool:
        return _TRUTH[str(value).lower()]
    return hint(str(value)) if hint in (int, float, str) else value
