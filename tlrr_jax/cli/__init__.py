"""Find the moment in a video that a sentence describes, and train the models that do."""

import argparse
import importlib
import re
import sys
from collections.abc import Sequence
from types import ModuleType

from tlrr_jax import __version__
from tlrr_jax.cli import console
from tlrr_jax.errors import InputError, unknown

_CONFIG_PREFIX = "--config."
# Each is a module here, with `add_arguments(parser)` and `run(args)`. Heavy imports are made inside
# `run`, so that `--help` and a wrong flag answer at once.
_COMMANDS = (
    *("locate", "index", "convert", "extract", "train", "sweep", "add-supports", "import-2dtan"),
    *("score", "report", "split", "export", "reproduce", "cache"),
)
_OUT_OF_DEVICE_MEMORY = re.compile("RESOURCE_EXHAUSTED|OUT_OF_MEMORY|Out of memory")
_LESS_FOR_TRAINING = (
    "Lower train.resident_gib or eval.batch_size. Or, in a new run, raise train.accumulate or "
    "lower train.batch_size"
)
_LESS_MEMORY = {
    "train": _LESS_FOR_TRAINING,
    "sweep": f"Lower --jobs. {_LESS_FOR_TRAINING}",
    "reproduce": f"Lower --jobs. {_LESS_FOR_TRAINING}",
    "locate": "Lower --fps, or ask about fewer videos or sentences at a time",
}


def main(arguments: Sequence[str] | None = None) -> int:
    console.set_up()
    with console.outliving_its_reader():
        return _run(list(sys.argv[1:] if arguments is None else arguments))


def _run(arguments: list[str]) -> int:
    """The command's exit status. A fault that the user can mend becomes a message."""
    try:
        command, args = _parse(arguments)
        return command.run(args) or 0
    except (InputError, OSError, FloatingPointError) as error:
        print(f"tlrr: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except (MemoryError, RuntimeError, ValueError) as error:  # JAX raises either of the last two.
        if not (isinstance(error, MemoryError) or _OUT_OF_DEVICE_MEMORY.search(str(error))):
            raise
        print(f"tlrr: {_out_of_memory(arguments[0], error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _out_of_memory(command: str, error: Exception) -> str:
    remedy = _LESS_MEMORY.get(command, "Try a smaller input")
    if isinstance(error, MemoryError):
        return f"Out of memory. {remedy}."
    return (
        f"The device is out of memory ({str(error).splitlines()[0]}). {remedy}. If another "
        "program holds the device, stop it, or set JAX_PLATFORMS=cpu."
    )


def _parse(arguments: list[str]) -> tuple[ModuleType, argparse.Namespace]:
    if not arguments or arguments[0].startswith("-"):
        _overview().parse_args(arguments or ["--help"])
    name, *rest = arguments
    if name not in _COMMANDS:
        raise unknown("command", name, _COMMANDS)

    command = _load(name)
    parser = argparse.ArgumentParser(
        f"tlrr {name}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    overrides: dict[str, str] = {}
    if parser.get_default("overrides") is not None:
        overrides, rest = _take_overrides(rest)
    known = ["--help", *re.findall(r"--[\w-]+", parser.format_usage())]
    for word in rest[: rest.index("--")] if "--" in rest else rest:
        flag = word.partition("=")[0]
        if flag.startswith("--") and " " not in flag and flag not in known:
            raise unknown("flag", flag, known)
    args = parser.parse_intermixed_args(rest)
    args.overrides = overrides
    return command, args


def _take_overrides(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    """Separates `--config.KEY=VALUE` and `--config.KEY VALUE` from the other arguments."""
    overrides, rest = {}, []
    words = iter(arguments)
    for word in words:
        if not word.startswith(_CONFIG_PREFIX):
            rest.append(word)
            continue
        key, equals, value = word.removeprefix(_CONFIG_PREFIX).partition("=")
        if not equals and (value := next(words, "--")).startswith("--"):
            raise InputError(f"{word} needs a value, as in {word}=VALUE.")
        overrides[key] = value
    return overrides, rest


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("tlrr", description=__doc__)
    parser.add_argument("--version", action="version", version=__version__)
    listing = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        listing.add_parser(name, help=str(_load(name).__doc__).splitlines()[0])
    return parser


def _load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
