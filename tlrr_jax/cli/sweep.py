"""Train several seeds, folds or settings; print means, intervals and paired differences.

    tlrr sweep --config=quickstart --seeds 0 1 2 --vary model.supports=0,1

Seeds and folds are averaged. Each setting gets a row, and is compared with the first on the same
queries. Running the command again resumes it.
"""

import argparse
import json
import logging

from tlrr_jax import config
from tlrr_jax.cli import flags

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_config(parser)
    parser.add_argument("--seeds", nargs="+", default=[], help="0 1 2, or 0,1,2")
    parser.add_argument("--folds", metavar="KEY=A,B", help="values of a key to average over")
    parser.add_argument(
        "--vary",
        metavar="KEY=A,B",
        nargs="+",
        action="extend",
        default=[],
        help="a row for every combination of these values",
    )
    parser.add_argument(
        "--also",
        metavar="KEY=VALUE",
        nargs="+",
        action="append",
        default=[],
        help="one more row, with these changes to the first; may be repeated",
    )
    parser.add_argument("--workdir", default="runs/sweep", help="holds a run folder for each run")
    flags.add_jobs(parser)
    parser.add_argument(
        "--share",
        metavar="K/N",
        help="train every N-th run from the K-th (from 0) and print nothing: one host's part",
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.evaluation import comparison, table
    from tlrr_jax.training import sweep

    base = config.load(args.config, args.overrides)
    seeds = [seed for word in args.seeds for seed in word.split(",")]
    grid = sweep.grid(base, seeds, args.folds, args.vary, args.also)
    configs = [chosen for folds in grid.values() for runs in folds for chosen in runs]
    if args.share:
        sweep.train_all(configs[flags.share("--share", args.share)], args.workdir, args.jobs)
        return
    folders = iter(sweep.train_all(configs, args.workdir, args.jobs))
    # A seed that is given twice counts once in its row.
    rows = {
        name: [list(dict.fromkeys([next(folders) for _ in runs])) for runs in folds]
        for name, folds in grid.items()
    }
    first_named: dict[str, str] = {}
    for name, folds in rows.items():
        if (first := first_named.setdefault(str(folds), name)) != name:
            _log.info("The rows %r and %r are the same runs.", first, name)
    summary = comparison.compare(rows)
    print(
        json.dumps(summary.to_json(), indent=2) if args.json else table.as_text(summary, wide=True)
    )
