"""Build the data if needed, train or resume, evaluate, and print the table."""

import argparse
from pathlib import Path

from tlrr_jax import config, files
from tlrr_jax.cli import flags
from tlrr_jax.errors import InputError
from tlrr_jax.models import registry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_config(parser, required=False)
    parser.add_argument("--workdir", help="the run folder (default: one under runs/)")
    parser.add_argument(
        "--mode",
        choices=["train", "eval"],
        default="train",
        help="eval scores the run in --workdir, by default on the data it was trained with",
    )
    parser.add_argument("--out", help="with --mode=eval: score on any data, and write results here")
    hosts = parser.add_argument_group("several hosts")
    hosts.add_argument(
        "--distributed", action="store_true", help="find the other hosts of a Slurm job or TPU pod"
    )
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="or join process 0 by address")
    hosts.add_argument("--processes", type=int, help="with --coordinator: how many there are")
    hosts.add_argument("--process", type=int, help="with --coordinator: this one's number, from 0")


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.run import storage

    if args.mode == "eval" and not args.workdir:
        raise InputError("--mode=eval needs --workdir=RUN.")
    if args.mode == "train" and not args.config:
        raise InputError(f"Give --config=FILE or a preset: {', '.join(config.presets())}.")
    if args.mode == "train" and args.out:
        raise InputError("--out goes with --mode=eval. Training writes to --workdir.")
    if len({value is None for value in (args.coordinator, args.processes, args.process)}) > 1:
        raise InputError("--coordinator, --processes and --process go together.")

    if args.mode == "train":
        chosen = config.load(args.config, args.overrides)
        registry.find(chosen.model["name"])
    else:
        chosen = _evaluation_config(args, storage.read_config(storage.folder_at(args.workdir)))
    if (written := args.out or args.workdir) and not files.is_remote(written):
        _check_folder(Path(written).expanduser(), chosen)
    if args.distributed or args.coordinator:
        from tlrr_jax import devices

        devices.join_hosts(args.coordinator, args.processes, args.process)

    # The data comes before JAX is imported, so that a missing file is reported at once.
    from tlrr_jax.data_prep.corpus import load_corpus

    corpus = load_corpus(chosen, _trained_videos(args, chosen) if args.mode == "eval" else None)

    from tlrr_jax import devices
    from tlrr_jax.evaluation import table
    from tlrr_jax.training import experiment

    if args.mode == "train":
        folder, results = experiment.train(chosen, corpus, args.workdir)
    else:
        folder, results = experiment.evaluate(chosen, corpus, args.workdir, args.out)
    if devices.is_writer():
        print(table.describe(results))
        print(f"Results and predictions: {folder}")


def _check_folder(folder: Path, chosen: config.Config) -> None:
    from tlrr_jax.run import storage

    files.check_writable(folder / storage.RESULTS)
    is_data = chosen.data.features and Path(chosen.data.features).resolve() == folder.resolve()
    if is_data and not (folder / storage.CONFIG).exists():
        raise InputError(f"{folder} holds the videos or features. Give the run its own folder.")


def _trained_videos(args: argparse.Namespace, chosen: config.Config) -> dict[str, float] | None:
    """With their durations. None if the rows are the run's own, and are dealt as they were."""
    from tlrr_jax.run import storage

    folder = storage.folder_at(args.workdir)
    labelled, _ = storage.read_supports(folder)
    # With `data.labels`, not every video that the run lacks is a test video.
    is_part = chosen.data.labels and chosen.data == storage.read_config(folder).data
    if labelled and (is_part or not args.out):
        return None
    return {query.video: query.seconds for query in labelled}


def _evaluation_config(args: argparse.Namespace, stored: config.Config) -> config.Config:
    """The run's own config, with the data and evaluation keys of `--config`, then the flags."""
    given = config.flatten(config.load(args.config)) if args.config else {}
    if given.get("data.dataset") == stored.data.dataset:
        # What the file leaves at its default, such as paths, stays as the run had it.
        defaults = config.flatten(config.Config())
        given = {key: value for key, value in given.items() if value != defaults.get(key)}
    kept = {key: value for key, value in given.items() if key.startswith(("data.", "eval."))}
    # The run may be someone else's, and its cache their bucket or a folder of their machine.
    if stored.data.cache and not Path(stored.data.cache).is_dir():
        kept.setdefault("data.cache", None)
    return config.override(stored, kept | args.overrides)
