"""Flags that several commands share."""

import argparse
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from tlrr_jax import config
from tlrr_jax.errors import InputError, unknown


def add_config(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "--config",
        required=required,
        help=f"a Python file or a preset ({', '.join(config.presets())}). "
        "Change any key with --config.KEY=VALUE",
    )
    parser.set_defaults(overrides={})


def add_columns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        metavar="OURS=THEIRS,...",
        help="which of the annotations' columns are ours, as in query=Behavior,start=In",
    )


def add_export(add: Callable[..., object], *, required: bool = False) -> None:
    formats = ".csv, .xlsx, .json, .srt, .vtt, .eaf (ELAN), or for editors .xml, .edl, .otio"
    add(
        "--out",
        type=Path,
        action="append",
        default=[],
        required=required,
        metavar="FILE",
        help=f"write {formats}; repeat it for several",
    )
    add("--pad", type=float, default=0.0, metavar="SECONDS", help="lengthen moments at each end")


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force",
        action="store_true",
        help="replace outputs even if you wrote or changed them yourself",
    )


def add_jobs(parser: argparse.ArgumentParser) -> None:
    def count(word: str) -> int:
        from tlrr_jax.training import workers

        return max(workers.accelerator_count(), 1) if word == "auto" else int(word)

    parser.add_argument(
        "--jobs",
        type=count,
        default=1,
        help="runs at a time, each on its own GPU, TPU chip or cores; auto: one for each device",
    )


def one_of(kind: str, choices: Collection[str]) -> dict[str, Any]:
    """Keywords for `add_argument`: `choices`, but a mistyped word is answered with the nearest."""

    def checked(word: str) -> str:
        if word not in choices:
            raise argparse.ArgumentTypeError(unknown(kind, word, choices))
        return word

    return {"choices": choices, "type": checked}


def share(flag: str, text: str) -> slice:
    """`K/N` as every N-th item from the K-th, which is the work of job K of N."""
    numbers = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not numbers or int(numbers[1]) >= int(numbers[2]):
        raise InputError(f"{flag} takes K/N with 0 <= K < N, such as 0/4, not {text!r}.")
    return slice(int(numbers[1]), None, int(numbers[2]))
