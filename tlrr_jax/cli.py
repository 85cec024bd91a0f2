"""Find the moment in a video that a sentence describes, and train the models that do."""

import argparse
import functools
import importlib
import pkgutil
import sys
from collections.abc import Iterable, Sequence
from types import ModuleType

from tlrr_jax import __version__, commands, console
from tlrr_jax.errors import InputError, unknown

_CONFIG_PREFIX = "--config."


def main(arguments: Sequence[str] | None = None) -> int:
    console.set_up()
    try:
        command, args = _parse(list(sys.argv[1:] if arguments is None else arguments))
        return command.run(args) or 0
    except (InputError, OSError, FloatingPointError) as error:
        print(f"tlrr: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError:
        print("tlrr: Out of memory. Try a smaller input or batch.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parse(arguments: list[str]) -> tuple[ModuleType, argparse.Namespace]:
    names = [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]
    if not arguments or arguments[0].startswith("-"):
        _overview(names).parse_args(arguments or ["--help"])
    name, *rest = arguments
    if name not in names:
        raise unknown("command", name, names)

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
    flags = parser._option_string_actions  # argparse has no public list of them.
    for word in rest[: rest.index("--")] if "--" in rest else rest:
        flag = word.partition("=")[0]
        if flag.startswith("--") and " " not in flag and flag not in flags:
            raise unknown("flag", flag, flags)
    for action in parser._actions:
        if action.choices:
            action.type = functools.partial(_choice, action.dest, action.choices)
    args = parser.parse_intermixed_args(rest)
    args.overrides = overrides
    return command, args


def _choice(kind: str, choices: Iterable[str], word: str) -> str:
    if word not in choices:
        raise argparse.ArgumentTypeError(unknown(kind, word, choices))
    return word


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


def _overview(names: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("tlrr", description=__doc__)
    parser.add_argument("--version", action="version", version=__version__)
    listing = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in names:
        listing.add_parser(name, help=str(_load(name).__doc__).splitlines()[0])
    return parser


def _load(name: str) -> ModuleType:
    return importlib.import_module(f"{commands.__name__}.{name.replace('-', '_')}")
