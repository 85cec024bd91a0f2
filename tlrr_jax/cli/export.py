"""Write a dataset's splits in Moment-DETR's format, for other projects to train on.

    tlrr export --config=charades_unseen --out exported

Writes SPLIT.jsonl, with spans clipped as in training. Score another project's predictions with
`tlrr score exported/unseen.jsonl PREDICTIONS`. Features are read only if `data.features` is set.
"""

import argparse
from pathlib import Path

from tlrr_jax import config
from tlrr_jax.cli import flags
from tlrr_jax.outputs import Outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_config(parser)
    parser.add_argument("--out", type=Path, help="a folder (default: exported/DATASET)")
    flags.add_force(parser)


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.data_prep import ingest, splitting
    from tlrr_jax.readers.annotations import benchmark_formats

    chosen = config.load(args.config, args.overrides)
    out = args.out or Path("exported", chosen.data.dataset)
    queries = ingest.load_queries(chosen.data, chosen.seed)
    splits = splitting.by_split(benchmark_formats.with_qids(queries))
    texts = {
        out / f"{name}.jsonl": benchmark_formats.to_moment_detr(split)
        for name, split in splits.items()
    }
    outputs = Outputs("export", force=args.force, inputs=[chosen.data.annotations])
    outputs.check(*texts)
    for path, text in texts.items():
        outputs.write_text(path, text)
    outputs.remove_others(out, "*.jsonl", kept=texts)
    print(out, splitting.describe_sizes(queries), sep="\n")
