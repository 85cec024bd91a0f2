"""Split annotations into train, seen and unseen, or into folds.

By word lists, as the paper does. A query is unseen if none of its verbs and nouns is listed,
and seen if all are:
    tlrr split train.txt test.txt --verbs verbs.txt --nouns 40 --out split.jsonl
Into folds that each hold out a share of the verbs or nouns:
    tlrr split moments.csv --folds 4 --hold-out verbs --out folds
Into folds by source video, for cross-validation:
    tlrr split moments.csv --folds 4 --out folds

Train on the result with --config=custom --config.data.annotations=FILE.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tlrr_jax.cli import flags
from tlrr_jax.errors import InputError
from tlrr_jax.outputs import Outputs

if TYPE_CHECKING:
    from tlrr_jax.records import Query

    Made = tuple[list[Query], list[str]]  # A split, and remarks on it.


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
    parser.add_argument("--hold-out", choices=("verbs", "nouns"), help="what each fold holds out")
    parser.add_argument("--seed", type=int, default=0, help="deals the folds")
    parser.add_argument(
        "--tagger", default="en_core_web_sm", metavar="NAME_OR_FOLDER", help="a spaCy pipeline"
    )
    flags.add_force(parser)


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.data_prep import summary
    from tlrr_jax.readers import annotations, own_rows

    _check_flags(args)
    paths = [args.out / f"fold{k}.jsonl" for k in range(args.folds)] if args.folds else [args.out]
    # Folds of an earlier split would be taken for part of this one.
    surplus = set(args.out.glob("fold[0-9]*.jsonl")).difference(paths) if args.folds else set()
    outputs = Outputs("split", force=args.force, inputs=args.annotations)
    outputs.check(*paths, *surplus)
    queries = [query for path in args.annotations for query in annotations.read(path)]
    annotations.check_distinct(queries)
    made = _folds(queries, args) if args.folds else [_by_word_lists(queries, args)]
    for path, (split, remarks) in zip(paths, made, strict=True):
        outputs.write_text(path, own_rows.to_json_lines(split))
        left_out = f"{len(queries) - len(split)} of {len(queries)} queries are left out."
        print(path, summary.table(split), left_out, *remarks, "", sep="\n")
    for path in surplus:
        path.unlink()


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


def _ignored(args: argparse.Namespace, queries: Sequence[Query]) -> frozenset[str]:
    from tlrr_jax.data_prep.novelty import SUBJECT

    if args.ignore is not None:
        return frozenset(args.ignore.lower().replace(",", " ").split())
    usual = 2 * sum(SUBJECT in query.sentence.lower() for query in queries) > len(queries)
    return frozenset([SUBJECT] if usual else [])


def _by_word_lists(queries: Sequence[Query], args: argparse.Namespace) -> Made:
    from tlrr_jax.data_prep import novelty, tagging
    from tlrr_jax.readers import word_lists
    from tlrr_jax.records import SEEN, TRAIN, UNSEEN

    given = {novelty.VERB: args.verbs, novelty.NOUN: args.nouns}
    lists = {
        tag: word_lists.read(Path(value), tag.lower())
        for tag, value in given.items()
        if not value.isdecimal()
    }
    ignored = _ignored(args, queries)
    if args.ignore is None:
        ignored -= set(lists.get(novelty.NOUN, ()))
    words = tagging.tag((query.sentence for query in queries), args.tagger)
    for tag in given.keys() - lists.keys():
        lists[tag] = novelty.first_lemmas(queries, words, tag, int(given[tag]), ignored)
    verbs, nouns = frozenset(lists[novelty.VERB]), frozenset(lists[novelty.NOUN])
    rule = novelty.WordRule(verbs, nouns, ignored, args.strict)
    split = rule.split(queries, words)
    unseen = [words[query.sentence] for query in split if query.split == UNSEEN]
    if not any(query.split == TRAIN for query in split):
        seen = sum(query.split == SEEN for query in split)
        raise InputError(
            f"These lists leave nothing to train on: {len(unseen)} queries are unseen, and "
            f"{seen} are seen but share their videos. List more words, as lemmas."
        )
    ignoring = f" Ignored: {', '.join(sorted(ignored))}." if ignored else ""
    used = {lemma for own in words.values() for lemma, _ in own}
    idle = ", ".join(sorted((verbs | nouns) - used)[:20])
    return split, [
        f"{len(verbs)} verbs and {len(nouns)} nouns are listed.{ignoring}",
        *([f"Listed, but the lemma of no sentence's verb or noun: {idle}."] if idle else []),
        f"Of {len(unseen)} unseen queries, {sum(map(rule.has_other_tag, unseen))} have a listed "
        f"word under another tag and {sum(map(rule.has_no_word, unseen))} have no verb or noun.",
    ]


def _folds(queries: Sequence[Query], args: argparse.Namespace) -> list[Made]:
    from tlrr_jax.data_prep import novelty, splitting, tagging

    if not args.hold_out:
        return [(splitting.fold(queries, k, args.folds, args.seed), []) for k in range(args.folds)]
    wanted = novelty.VERB if args.hold_out == "verbs" else novelty.NOUN
    words = tagging.tag((query.sentence for query in queries), args.tagger)
    candidates = novelty.mostly_tagged(words, wanted) - _ignored(args, queries)
    # Whatever their tag here: a held-out word must not reach training under the other one.
    labels = [{word for word, _ in words[query.sentence]} & candidates for query in queries]
    made = []
    for held in novelty.deal_labels(labels, args.folds, args.seed):
        remark = f"{len(held)} {args.hold_out} are held out: {', '.join(sorted(held)[:20])}"
        split = novelty.hold_out(queries, labels, held, args.seed)
        made.append((split, [remark + (", ..." if len(held) > 20 else ".")]))
    return made
