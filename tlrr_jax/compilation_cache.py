"""JAX's cache of compiled programs. It is a whole process's setting, so only commands set it."""

import os
import re
import sys
import warnings
from pathlib import Path
from typing import Any

from tlrr_jax import files

_FOLDER_VARIABLE = "JAX_COMPILATION_CACHE_DIR"
_UNREADABLE = r"Error reading persistent compilation cache entry for '([\w.-]+)'"


def switch_on() -> None:
    """Keeps compiled programs in our cache, unless JAX has another folder. Imports no JAX."""
    folder, jax = files.cache_folder("xla"), sys.modules.get("jax")
    chosen = jax.config.jax_compilation_cache_dir if jax else os.environ.get(_FOLDER_VARIABLE)
    if chosen not in (None, str(folder)):
        return
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # Private, as its files are run as code.
    except OSError:
        return  # Compiling again is only slower.
    settings = {_FOLDER_VARIABLE: str(folder), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    for name, value in settings.items():
        if jax:
            jax.config.update(name.lower(), value)
        else:
            os.environ[name] = str(value)
    _remove_unreadable_entries(folder)


def _remove_unreadable_entries(folder: Path) -> None:
    """JAX warns of a damaged entry and compiles again, but stores the result only if it is gone."""
    show = warnings.showwarning

    def remove_or_show(message: Warning | str, *details: Any, **named: Any) -> None:
        if not (program := re.match(_UNREADABLE, str(message))):
            show(message, *details, **named)
            return
        try:
            for entry in folder.glob(f"{program[1]}-*-cache"):  # The warning does not say which.
                entry.unlink(missing_ok=True)
        except OSError:
            show(message, *details, **named)

    warnings.filterwarnings("always", _UNREADABLE)
    warnings.showwarning = remove_or_show
