"""The error that users can fix, which commands print without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A file, flag or setting is wrong. The message names which, and why."""


class BusyError(InputError):
    """Another process holds a folder. The same call can succeed later."""


class MissingFeaturesError(InputError):
    """No video features were named or found. The message says how to get them."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the nearest valid one."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return InputError(f"Unknown {kind} {name!r}. {hint}")
