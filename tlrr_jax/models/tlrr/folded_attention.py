"""What `SupportAttention` retrieves, for all training queries in time linear in the bank.

A retrieval needs only sums over the supports that a query may use, and these are the whole bank's
sums less those of the few that it may not: its own recording's, and the ones hidden to imitate a
novel event. The hidden ones, and the closest, are sought in the query's neighbourhood. So in a bank
of over `neighbours.SEARCHED` supports a few are missed, and everything else is exact.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from tlrr_jax.models.contract import HostArrays
from tlrr_jax.models.tlrr.neighbours import neighbourhoods
from tlrr_jax.models.tlrr.support_attention import NO_VERB, SupportAttention, same_event, verbs_of

Table = Float[np.ndarray, "_ _"]


class Sentences(NamedTuple):
    """The queries, or the supports."""

    keys: Table
    verbs: Int[np.ndarray, " _"]
    sources: Int[np.ndarray, " _"]

    @classmethod
    def of(cls, text: Mapping[str, Any], sources: Any) -> "Sentences":
        return cls._make(map(np.asarray, (text["key"], verbs_of(text), sources)))


class Retrievals(NamedTuple):
    seen: HostArrays  # By name, each of the values weighted by attention; and "familiarity".
    novel: HostArrays  # The same, for the queries as if their events were novel.
    plain: HostArrays  # Each of the values summed over other recordings, with no weights.


def retrieve(
    attention: SupportAttention,
    queries: Sentences,
    supports: Sentences,
    values: Mapping[str, Table],
) -> Retrievals:
    """`values` have a row for each support. A support whose source is negative is padding."""
    # The column of ones turns into the sum of the weights, and into the number of supports.
    table = np.hstack([*values.values(), np.ones((len(supports.keys), 1))], dtype=np.float32)
    table[supports.sources < 0] = 0
    solved = queries.keys @ np.asarray(attention.precision.get_value())
    weighted, plain = _over_other_recordings(solved, queries.sources, supports, table)
    has_verb, knows_verb = queries.verbs != NO_VERB, _knows_verb(queries, supports)
    meanings = attention.meanings(queries.keys)

    seen, novel = np.empty((2, *weighted.shape), np.float32)
    for group, rows in neighbourhoods(meanings, supports.keys):
        keys, near = supports.keys[rows], table[rows]
        cosines, weights = meanings[group] @ keys.T, solved[group] @ keys.T
        allowed = queries.sources[group, None] != supports.sources[rows]
        allowed &= supports.sources[rows] >= 0
        hidden = allowed & same_event(queries.verbs[group], supports.verbs[rows], cosines)
        lost = np.flatnonzero(hidden.any(axis=0))
        sums = weighted[group], plain[group]
        novel_sums = (
            sums[0] - (weights[:, lost] * hidden[:, lost]) @ near[lost],
            sums[1] - hidden[:, lost].astype(np.float32) @ near[lost],
        )
        for results, usable, (of_weighted, of_plain), trusted in (
            (seen, allowed, sums, knows_verb[group] | ~has_verb[group]),
            (novel, allowed ^ hidden, novel_sums, ~has_verb[group]),
        ):
            if attention.limit is not None:
                usable = usable & _highest(np.where(usable, cosines, -1), attention.limit)
                of_weighted = (weights * usable) @ near
            results[group, :-1] = _centred(of_weighted, of_plain) * trusted[:, None]
            results[group, -1] = (cosines * usable).max(axis=1)

    def named(array: Table, last: str) -> HostArrays:
        edges = np.cumsum([value.shape[1] for value in values.values()])
        return dict(zip([*values, last], np.split(array, edges, axis=1), strict=True))

    plain *= plain[:, -1:] > 0  # Where nothing is left, not even rounding errors should be.
    return Retrievals(
        named(seen, "familiarity"), named(novel, "familiarity"), named(plain, "count")
    )


def _over_other_recordings(
    solved: Table, sources: Int[np.ndarray, " queries"], supports: Sentences, table: Table
) -> tuple[Table, Table]:
    """For each query, the sum of the table's rows with the ridge weights, and without."""
    weighted = solved @ (supports.keys.T @ table)
    plain = np.tile(table.sum(axis=0, dtype=np.float64).astype(np.float32), (len(solved), 1))
    own_rows = _rows_by_value(supports.sources, sources)
    for source, group in _rows_by_value(sources, supports.sources).items():
        keys, own = supports.keys[own_rows[source]], table[own_rows[source]]
        weighted[group] -= np.linalg.multi_dot([solved[group], keys.T, own])
        plain[group] -= own.sum(axis=0)
    return weighted, plain


def _rows_by_value(
    values: Int[np.ndarray, " rows"], wanted: Int[np.ndarray, " wanted"]
) -> dict[int, Int[np.ndarray, " _"]]:
    rows = np.flatnonzero(np.isin(values, wanted))
    rows = rows[np.argsort(values[rows], stable=True)]
    distinct, starts = np.unique(values[rows], return_index=True)
    return dict(zip(distinct.tolist(), np.split(rows, starts)[1:], strict=True))


def _knows_verb(queries: Sentences, supports: Sentences) -> Bool[np.ndarray, " queries"]:
    """Whether a support of another recording has the query's verb."""
    sources: dict[int, set[int]] = {}
    for verb, source in zip(supports.verbs.tolist(), supports.sources.tolist(), strict=True):
        if source >= 0:
            sources.setdefault(verb, set()).add(source)
    pairs = zip(queries.verbs.tolist(), queries.sources.tolist(), strict=True)
    return np.array([not sources.get(verb, set()) <= {source} for verb, source in pairs])


def _highest(values: Table, count: int) -> Bool[np.ndarray, "_ _"]:
    """Marks so many in each row. Of equal values the first win, as with `jax.lax.top_k`."""
    marks = np.zeros(values.shape, bool)
    np.put_along_axis(marks, np.argsort(-values, stable=True)[:, :count], True, axis=1)
    return marks


def _centred(weighted: Table, plain: Table) -> Table:
    """The weighted mean, once the weights are shifted to sum to 0. One support alone gives 0."""
    count = np.maximum(plain[:, -1:], 1)
    return (weighted[:, :-1] - weighted[:, -1:] / count * plain[:, :-1]) / count * (count > 1)
