"""Add labelled moments to a trained run's support bank, without retraining."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", help="the trained run, which is left as it is")
    parser.add_argument("annotations", type=Path, help="the moments to add, in any format")
    parser.add_argument("--features", required=True, help="their features, or a folder of videos")
    parser.add_argument("--workdir", required=True, help="the new run folder")


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.configs.base import DataConfig
    from tlrr_jax.data_prep import clipping, matching
    from tlrr_jax.data_prep.corpus import with_feature_file
    from tlrr_jax.readers import annotations
    from tlrr_jax.readers.features import Features
    from tlrr_jax.run.trained import Run

    trained = Run.load(args.run)
    known = trained.model.features
    data = DataConfig("custom", str(args.annotations), args.features, known.space)
    with Features(str(with_feature_file(data, known.fps).features)) as features:
        queries = annotations.read(args.annotations, videos=features.ids)
        queries, _ = matching.with_features(queries, features, skip=False)
        queries = matching.with_durations(queries, features, trained.config.data.rows_per_second)
        queries, _ = clipping.clip_to_videos(queries)
        for query in {query.video: query for query in queries}.values():
            count, width = features.rows(query.video).shape
            found = features.describe(width, known.space, count / query.seconds)
            trained.check_features(found, f"{args.features} ({query.video})")
        extended = trained.with_supports(queries, features.rows)
    extended.save(args.workdir)
    before, after = len(trained.supports.queries), len(extended.supports.queries)
    print(f"Added {after - before} supports to the {before} of {args.run}: {args.workdir}")
