"""Add labelled moments to a trained run's support bank, without retraining."""

import argparse
from pathlib import Path

from tlrr_jax.cli import flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", help="the trained run, which is left as it is")
    parser.add_argument("annotations", type=Path, help="the moments to add, in any format")
    parser.add_argument("--features", required=True, help="their features, or a folder of videos")
    parser.add_argument("--workdir", required=True, help="the new run folder")
    flags.add_columns(parser)


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.configs.base import DataConfig
    from tlrr_jax.data_prep import ingest
    from tlrr_jax.run import storage
    from tlrr_jax.run.trained import Run

    storage.check_unused(storage.folder_at(args.workdir))
    trained = Run.load(args.run)
    data = DataConfig(
        annotations=str(args.annotations),
        columns=args.columns,
        features=args.features,
        feature_space=trained.model.features.space,
        rows_per_second=trained.config.data.rows_per_second,
        mixed_rates=trained.config.data.mixed_rates or trained.config.data.dataset != "custom",
    )
    with ingest.open_labels(data, trained.expects) as labels:
        extended = trained.with_supports(labels.queries, labels.features.rows)
    extended.save(args.workdir)
    before, after = len(trained.supports.queries), len(extended.supports.queries)
    print(f"Added {after - before} supports to the {before} of {args.run}: {args.workdir}")
    if labels.rejected:
        print(f"Left out {len(labels.rejected)} rows marked wrong. Only `tlrr train` learns those.")
