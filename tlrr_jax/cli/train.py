"""Build the data if needed, train or resume, evaluate, and print the table."""

import argparse
import logging
from typing import TYPE_CHECKING

from tlrr_jax import config
from tlrr_jax.cli import flags
from tlrr_jax.errors import InputError, MissingFeaturesError

if TYPE_CHECKING:
    from tlrr_jax.run.results import Results

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_config(parser, required=False)
    parser.add_argument("--workdir", help="the run folder (default: one under runs/)")
    parser.add_argument(
        "--mode",
        **flags.one_of("mode", ["train", "eval"]),
        default="train",
        help="eval scores the run in --workdir, by default on the data it was trained with",
    )
    parser.add_argument("--out", help="with --mode=eval: score on any data, and write results here")
    flags.add_force(parser)
    hosts = parser.add_argument_group("several hosts")
    hosts.add_argument(
        "--distributed", action="store_true", help="find the other hosts of a Slurm job or TPU pod"
    )
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="or join process 0 by address")
    hosts.add_argument("--processes", type=int, help="with --coordinator: how many there are")
    hosts.add_argument("--process", type=int, help="with --coordinator: this one's number, from 0")


def run(args: argparse.Namespace) -> None:
    if args.mode == "eval" and not args.workdir:
        raise InputError("--mode=eval needs --workdir=RUN.")
    if args.mode == "train" and not args.config:
        raise InputError(f"Give --config=FILE or a preset: {', '.join(config.presets())}.")
    if args.mode == "train" and args.out:
        raise InputError("--out goes with --mode=eval. Training writes to --workdir.")
    if len({value is None for value in (args.coordinator, args.processes, args.process)}) > 1:
        raise InputError("--coordinator, --processes and --process go together.")

    if args.distributed or args.coordinator:
        from tlrr_jax import devices

        devices.join_hosts(args.coordinator, args.processes, args.process)

    from tlrr_jax.evaluation import table
    from tlrr_jax.run import storage
    from tlrr_jax.training import api

    if args.mode == "train":
        results = _train(args)
    else:
        results = api.evaluate(
            args.workdir, args.config, out=args.out, overrides=args.overrides, force=args.force
        )

    from tlrr_jax import devices  # Only now: it imports JAX, which would delay any error above.

    if devices.is_writer():
        print(table.describe(results))
        print(f"Results and predictions: {storage.folder_at(args.out or results.run)}")


def _train(args: argparse.Namespace) -> "Results":
    """Without features, the paper's splits show what they can before they stop."""
    from tlrr_jax.reproduce import paper
    from tlrr_jax.training import api

    chosen = config.load(args.config, args.overrides)
    try:
        return api.train(chosen, workdir=args.workdir).results
    except MissingFeaturesError:
        if chosen.data.dataset not in paper.SPLIT_SIZES or args.distributed or args.coordinator:
            raise

    from tlrr_jax.reproduce import without_features

    try:
        for paragraph in without_features.sizes_and_controls(chosen):
            print(paragraph, end="\n\n", flush=True)
    except InputError as error:
        _log.warning("Cannot run the controls that need no video: %s", error)
    return api.train(chosen, workdir=args.workdir).results  # Says what is still missing.
