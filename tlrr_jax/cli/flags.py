"""Flags that several commands share."""

import argparse
import re

from tlrr_jax import config
from tlrr_jax.errors import InputError


def add_config(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "--config",
        required=required,
        help=f"a Python file or a preset ({', '.join(config.presets())}). "
        "Change any key with --config.KEY=VALUE",
    )
    parser.set_defaults(overrides={})


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force",
        action="store_true",
        help="replace outputs even if you wrote or changed them yourself",
    )


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", type=int, default=1, help="runs at a time, each on its own GPU, TPU chip or cores"
    )


def share(flag: str, text: str) -> slice:
    """`K/N` as every N-th item from the K-th, which is the work of job K of N."""
    numbers = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not numbers or int(numbers[1]) >= int(numbers[2]):
        raise InputError(f"{flag} takes K/N with 0 <= K < N, such as 0/4, not {text!r}.")
    return slice(int(numbers[1]), None, int(numbers[2]))
