"""Turn a checkpoint of 2D-TAN's official code into a run folder.

    tlrr import-2dtan CHECKPOINT --config=charades --workdir=RUN \\
        --config.model.glove=glove.6B.300d.txt --config.data.features=FEATURES

A checkpoint holds no word vectors, so name the GloVe file that it was trained with.
"""

import argparse
from pathlib import Path

from tlrr_jax import config
from tlrr_jax.cli import flags
from tlrr_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="a state dict, as `torch.save` writes it")
    flags.add_config(parser)
    parser.add_argument("--workdir", required=True, help="the new run folder")


def run(args: argparse.Namespace) -> None:
    chosen = config.load(args.config, args.overrides)
    if not chosen.model.get("glove"):
        raise InputError(
            "A 2D-TAN checkpoint holds no word vectors. Add --config.model.glove=FILE; the "
            "published ones were trained with glove.6B.300d.txt."
        )

    from tlrr_jax.training.importing import import_2dtan

    import_2dtan(args.checkpoint, chosen).save(args.workdir)
    print(f"Imported {args.checkpoint}. Score it: tlrr train --mode=eval --workdir={args.workdir}")
