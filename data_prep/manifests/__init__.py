"""The splits by words, frozen as lists of ids so that they do not move with the tagger.

After its comment lines, a manifest has sections `[SPLIT PART]`, where the part is the published
file (`train`, `val` or `test`). Their lines `VIDEO k k ...` name that video's k-th queries.
"""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from tlrr_jax import digests
from tlrr_jax.data_prep import splitting
from tlrr_jax.errors import InputError
from tlrr_jax.records import Query

FOLDER = Path(__file__).parent
_log = logging.getLogger(__name__)

Key = tuple[str, str, str]  # Part, video, k.


def path_of(name: str) -> Path:
    return FOLDER / f"{name}.txt"


def read(name: str) -> tuple[dict[Key, str], str]:
    """The split of each query, and a digest of the sentences that it was made from."""
    splits, digest = {}, ""
    for line in path_of(name).read_text(encoding="utf-8").splitlines():
        if line.startswith("#"):
            digest = line.split()[-1]
        elif line.startswith("["):
            split, part = line.strip("[]").split()
        else:
            video, *numbers = line.split()
            splits.update({(part, video, number): split for number in numbers})
    return splits, digest


def apply(name: str, published: Sequence[Query]) -> list[Query]:
    """The manifest's queries. Those of `published` have their published split."""
    splits, digest = read(name)
    chosen = [query for query in published if _key(query) in splits]
    if not chosen:
        raise InputError(f"These annotations hold none of the queries of {name}.")
    if _digest(chosen) != digest:
        _log.warning(
            "These are not the sentences that %s was made from (%d of its %d ids were found), "
            "so scores on them are not comparable with others.",
            *(name, len(chosen), len(splits)),
        )
    return [dataclasses.replace(query, split=splits[_key(query)]) for query in chosen]


def render(published: Sequence[Query], assigned: Sequence[Query], made_by: str) -> str:
    """The manifest that turns `published` into `assigned`."""
    original = {query.id: query for query in published}
    digest = _digest([original[query.id] for query in assigned])
    lines = [f"# {made_by}", f"# Digest of the sentences: {digest}"]
    for split, queries in splitting.by_split(assigned).items():
        parts: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for query in queries:
            part, video, number = _key(original[query.id])
            parts[part][video].append(number)
        for part, videos in parts.items():
            lines.append(f"[{split} {part}]")
            lines += [" ".join([video, *numbers]) for video, numbers in sorted(videos.items())]
    return "\n".join(lines) + "\n"


def _key(query: Query) -> Key:
    return str(query.split), query.video, query.id.rpartition("/")[2]


def _digest(queries: Sequence[Query]) -> str:
    return digests.of_value(sorted((*_key(query), query.sentence) for query in queries))
