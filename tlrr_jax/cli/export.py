"""Write a dataset's splits in Moment-DETR's format, for other projects to train on.

    tlrr export --config=charades_unseen --out exported

Writes SPLIT.jsonl, with spans clipped as in training. Score another project's predictions with
`tlrr score exported/unseen.jsonl PREDICTIONS`. Features are read only if `data.features` is set.
"""

import argparse
import contextlib
from pathlib import Path

from tlrr_jax import config
from tlrr_jax.cli import flags
from tlrr_jax.outputs import Outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_config(parser)
    parser.add_argument("--out", type=Path, help="a folder (default: exported/DATASET)")
    flags.add_force(parser)


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.data_prep import splitting, summary
    from tlrr_jax.data_prep.corpus import with_feature_file
    from tlrr_jax.data_prep.ingest import select
    from tlrr_jax.readers import benchmark_formats
    from tlrr_jax.readers.features import Features

    chosen = config.load(args.config, args.overrides)
    data = with_feature_file(chosen.data)
    out = args.out or Path("exported", data.dataset)
    with Features(data.features) if data.features else contextlib.nullcontext() as features:
        queries = select(data, chosen.seed, features).queries
    splits = splitting.by_split(benchmark_formats.with_qids(queries))
    texts = {
        out / f"{name}.jsonl": benchmark_formats.to_moment_detr(own) for name, own in splits.items()
    }
    outputs = Outputs("export", force=args.force, inputs=[data.annotations])
    outputs.check(*texts)
    for path, text in texts.items():
        outputs.write_text(path, text)
    outputs.remove_others(out, "*.jsonl", kept=texts)
    print(out, summary.table(queries), sep="\n")
