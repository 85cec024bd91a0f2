"""Write a dataset's splits in Moment-DETR's format, for other projects to train on.

    tlrr export --config=charades_unseen --out exported

Writes SPLIT.jsonl, with spans clipped as in training. Score another project's predictions with
`tlrr score exported/unseen.jsonl PREDICTIONS`. Features are read only if `data.features` is set.
"""

import argparse
import contextlib
from pathlib import Path

from tlrr_jax import files
from tlrr_jax.config import add_config_arguments, config_from
from tlrr_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("--out", type=Path, help="a folder (default: exported/DATASET)")


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.data_prep import splitting, summary
    from tlrr_jax.data_prep.corpus import with_feature_file
    from tlrr_jax.data_prep.ingest import select
    from tlrr_jax.readers import benchmark_formats
    from tlrr_jax.readers.features import Features

    config = config_from(args)
    data = with_feature_file(config.data)
    out = args.out or Path("exported", data.dataset)
    with Features(data.features) if data.features else contextlib.nullcontext() as features:
        queries = select(data, config.seed, features).queries
    splits = splitting.by_split(benchmark_formats.with_qids(queries))
    texts = {
        out / f"{name}.jsonl": benchmark_formats.to_moment_detr(own) for name, own in splits.items()
    }
    if data.annotations and Path(data.annotations).resolve() in map(Path.resolve, [out, *texts]):
        raise InputError(f"Writing to {out} could replace the annotations. Choose another --out.")
    for path, text in texts.items():
        files.write_text(path, text)
    print(out, summary.table(queries), sep="\n")
