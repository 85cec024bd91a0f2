"""Splits whose `unseen` queries describe events that training never shows."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from tlrr_jax.data_prep import splitting
from tlrr_jax.errors import InputError
from tlrr_jax.records import SEEN, TRAIN, UNSEEN, Query, source_video

VERB, NOUN = "VERB", "NOUN"
Word = tuple[str, str]  # A lower-case lemma, and its tag.
Words = Mapping[str, Sequence[Word]]  # By sentence.
SUBJECT = "person"  # Of nearly every Charades sentence, so it says nothing about the event.


def first_lemmas(
    queries: Iterable[Query], words: Words, tag: str, count: int, ignored: Collection[str] = ()
) -> list[str]:
    """The first distinct verbs or nouns in file order, which is nearly what the paper lists."""
    found = (lemma for query in queries for lemma, its in words[query.sentence] if its == tag)
    return [lemma for lemma in dict.fromkeys(found) if lemma not in ignored][:count]


def mostly_tagged(words: Words, tag: str) -> set[str]:
    """The lemmas that have this tag more often than not. Taggers take "bag" for a verb at times."""
    votes: Counter[str] = Counter()
    for own in words.values():
        for lemma, its in own:
            votes[lemma] += 1 if its == tag else -1
    return set(+votes)


@dataclasses.dataclass(frozen=True)
class WordRule:
    """The paper's rule (Paul et al. 2022), in the reading that reproduces its tables."""

    verbs: frozenset[str]
    nouns: frozenset[str]
    ignored: frozenset[str] = frozenset()  # Nouns that count neither way.
    strict: bool = False  # Also drop unseen queries that `has_no_word` or `has_other_tag`.

    def split(self, queries: Sequence[Query], words: Words) -> list[Query]:
        """Mixed queries are dropped. A video with an unseen query is never trained on."""
        kinds = [self._kind(words[query.sentence]) for query in queries]
        test = {source_video(q.video) for q, k in zip(queries, kinds, strict=True) if k == UNSEEN}
        return _assign(queries, kinds, test)

    def has_no_word(self, words: Sequence[Word]) -> bool:
        return not self._listed(words)

    def has_other_tag(self, words: Sequence[Word]) -> bool:
        """Whether a listed noun is tagged as a verb here, or the reverse."""
        return any(lemma in (self.nouns if tag == VERB else self.verbs) for lemma, tag in words)

    def _listed(self, words: Sequence[Word]) -> list[bool]:
        return [
            lemma in (self.verbs if tag == VERB else self.nouns)
            for lemma, tag in words
            if tag == VERB or lemma not in self.ignored
        ]

    def _kind(self, words: Sequence[Word]) -> str | None:
        listed = self._listed(words)
        if any(listed):
            return SEEN if all(listed) else None
        leaks = self.has_no_word(words) or self.has_other_tag(words)
        return None if self.strict and leaks else UNSEEN


def deal_labels(labels: Sequence[Collection[str]], folds: int, seed: int) -> list[set[str]]:
    """Deals the queries' words or activities into folds of about as many queries each."""
    counts = Counter(label for own in labels for label in set(own))
    if len(counts) < folds:
        raise InputError(f"{folds} folds need as many distinct words, and there are {len(counts)}.")
    dealt: list[set[str]] = [set() for _ in range(folds)]
    sizes = [0] * folds
    order = sorted(splitting.shuffled(counts, seed), key=lambda label: -counts[label].bit_length())
    for label in order:
        smallest = sizes.index(min(sizes))
        dealt[smallest].add(label)
        sizes[smallest] += counts[label]
    return dealt


def hold_out(
    queries: Sequence[Query], labels: Sequence[Collection[str]], held: set[str], seed: int
) -> list[Query]:
    """A query with any `held` label is unseen, and is never trained on.

    Videos with an unseen query are test videos, up to half of all videos; the rest of them are
    trained on without those queries. Other videos join the test until it has one seen query for
    every four unseen ones, which matters where a label covers a whole video.
    """
    kinds = [SEEN if held.isdisjoint(own) else UNSEEN for own in labels]
    sources = [source_video(query.video) for query in queries]
    counts = Counter(zip(sources, kinds, strict=True))
    order = splitting.shuffled(sources, seed)
    most = max(len(order) // 2, 1)
    test = set([source for source in order if counts[source, UNSEEN]][:most])
    lacking = sum(counts[source, UNSEEN] / 4 - counts[source, SEEN] for source in test)
    for source in order:
        if lacking > 0 and len(test) < most and not counts[source, UNSEEN]:
            test.add(source)
            lacking -= counts[source, SEEN]
    return _assign(queries, kinds, test)


def _assign(queries: Sequence[Query], kinds: Sequence[str | None], test: set[str]) -> list[Query]:
    return [
        dataclasses.replace(query, split=kind if source_video(query.video) in test else TRAIN)
        for query, kind in zip(queries, kinds, strict=True)
        if kind == SEEN or (kind == UNSEEN and source_video(query.video) in test)
    ]
