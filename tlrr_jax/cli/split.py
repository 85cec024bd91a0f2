"""Split annotations into train, seen and unseen, or into folds.

By word lists, as the paper does. A query is unseen if none of its verbs and nouns is listed,
and seen if all are:
    tlrr split train.txt test.txt --verbs verbs.txt --nouns 40 --out split.jsonl
Into folds that each hold out a share of the verbs or nouns:
    tlrr split moments.csv --folds 4 --hold-out verbs --out folds
Into folds by video, for cross-validation:
    tlrr split moments.csv --folds 4 --out folds

Train on the result with --config=custom --config.data.annotations=FILE.
"""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tlrr_jax.cli import flags
from tlrr_jax.errors import InputError
from tlrr_jax.outputs import Outputs

if TYPE_CHECKING:
    from tlrr_jax.data_prep.novelty import WordSplit
    from tlrr_jax.records import Query


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("annotations", nargs="+", type=Path, help="files or folders, pooled")
    parser.add_argument("--out", required=True, type=Path, help="a file; with --folds, a folder")
    for kind in ("verbs", "nouns"):
        parser.add_argument(
            f"--{kind}", metavar="FILE|N", help=f"seen {kind}: a list, or the first N that occur"
        )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="drop unseen queries that have no verb or noun, or a listed word under the other tag",
    )
    parser.add_argument(
        "--ignore",
        metavar="NOUN,...",
        help="nouns that count neither way (default: person, if most sentences have it and no "
        "list does)",
    )
    parser.add_argument("--folds", type=int, metavar="K", help="write K splits")
    parser.add_argument(
        "--hold-out",
        **flags.one_of("kind of word", ("verbs", "nouns")),
        help="what each fold holds out",
    )
    parser.add_argument("--seed", type=int, default=0, help="draws the folds")
    parser.add_argument(
        "--tagger", default="en_core_web_sm", metavar="NAME_OR_FOLDER", help="a spaCy pipeline"
    )
    flags.add_columns(parser)
    flags.add_force(parser)


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.data_prep import splitting
    from tlrr_jax.readers import annotations
    from tlrr_jax.readers.annotations import own_rows

    _check_flags(args)
    paths = [args.out / f"fold{k}.jsonl" for k in range(args.folds)] if args.folds else [args.out]
    # Folds of an earlier split would be taken for part of this one.
    surplus = set(args.out.glob("fold[0-9]*.jsonl")).difference(paths) if args.folds else set()
    outputs = Outputs("split", force=args.force, inputs=args.annotations)
    outputs.check(*paths, *surplus)
    marked = [
        query
        for path in args.annotations
        for query in annotations.read(path, columns=args.columns, keep_wrong=True)
    ]
    annotations.check_distinct(marked)
    queries = annotations.true_only(marked, ", ".join(map(str, args.annotations)))
    splits = dict(zip(paths, _split(queries, args), strict=True))
    wrong = [dataclasses.replace(query, split=None) for query in annotations.rejected(marked)]
    for path, (split, _) in splits.items():
        rows = [*split, *splitting.follow(wrong, split, queries)]
        outputs.write_text(path, own_rows.to_json_lines(rows))
    for path in surplus:
        path.unlink()
    for path, (split, remarks) in splits.items():
        left_out = f"{len(queries) - len(split)} of {len(queries)} queries are left out."
        print(path, splitting.describe_sizes(split), left_out, *remarks, "", sep="\n")


def _check_flags(args: argparse.Namespace) -> None:
    if args.folds is None:
        if args.hold_out or args.verbs is None or args.nouns is None:
            raise InputError("Give both --verbs and --nouns, or --folds.")
    elif args.verbs or args.nouns or args.strict:
        raise InputError("--folds does not go with --verbs, --nouns or --strict.")
    elif not 2 <= args.folds <= 1000:
        raise InputError(f"--folds must be 2 to 1000, not {args.folds}.")
    elif args.out.is_file():
        raise InputError(f"With --folds, --out is a folder, but {args.out} is a file.")


def _split(queries: Sequence[Query], args: argparse.Namespace) -> list[WordSplit]:
    from tlrr_jax.data_prep import novelty, splitting, tagging

    ignored = None if args.ignore is None else args.ignore.lower().replace(",", " ").split()
    options = {"ignored": ignored, "tagger": args.tagger}
    if not args.folds:
        lists = (int(text) if text.isdecimal() else Path(text) for text in (args.verbs, args.nouns))
        return [novelty.by_word_lists(queries, *lists, strict=args.strict, **options)]
    if args.hold_out:
        tag = tagging.VERB if args.hold_out == "verbs" else tagging.NOUN
        return novelty.word_folds(queries, tag, args.folds, seed=args.seed, **options)
    folds = (splitting.fold(queries, k, args.folds, args.seed) for k in range(args.folds))
    return [novelty.WordSplit(fold, []) for fold in folds]
