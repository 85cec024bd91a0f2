"""Which sentences count as novel events: by the paper's word lists, or by held-out words."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tlrr_jax.data_prep import splitting, tagging
from tlrr_jax.data_prep.tagging import NOUN, VERB, Word, Words
from tlrr_jax.errors import InputError
from tlrr_jax.readers import word_lists
from tlrr_jax.records import SEEN, TRAIN, UNSEEN, Query

_WORDS_NAMED = 20  # In a remark.
SUBJECT = "person"  # Of nearly every Charades sentence, so it says nothing about the event.


def first_lemmas(
    queries: Iterable[Query], words: Words, tag: str, count: int, ignored: Collection[str] = ()
) -> list[str]:
    """The first distinct verbs or nouns in file order, which is nearly what the paper lists."""
    tagged = (word for query in queries for word in words[query.sentence])
    lemmas = dict.fromkeys(lemma for lemma, its_tag in tagged if its_tag == tag)
    return [lemma for lemma in lemmas if lemma not in ignored][:count]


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
        return splitting.by_novelty(queries, kinds)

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


class WordSplit(NamedTuple):
    queries: list[Query]
    remarks: list[str]  # For the user, on the words that decided it.


def by_word_lists(
    queries: Sequence[Query],
    verbs: Path | int,
    nouns: Path | int,
    *,
    ignored: Collection[str] | None,
    strict: bool,
    tagger: str,
) -> WordSplit:
    """Applies the `WordRule`. Each list is a file, or a count of the first words that occur."""
    given = {VERB: verbs, NOUN: nouns}
    lists = {
        tag: word_lists.read(value, tag.lower())
        for tag, value in given.items()
        if isinstance(value, Path)
    }
    if ignored is None:
        ignored = _usual_subject(queries).difference(lists.get(NOUN, ()))
    words = tagging.tag((query.sentence for query in queries), tagger)
    for tag, value in given.items():
        if isinstance(value, int):
            lists[tag] = first_lemmas(queries, words, tag, value, ignored)
    rule = WordRule(frozenset(lists[VERB]), frozenset(lists[NOUN]), frozenset(ignored), strict)
    split = rule.split(queries, words)
    unseen = [words[query.sentence] for query in split if query.split == UNSEEN]
    if not any(query.split == TRAIN for query in split):
        raise InputError(
            f"These lists leave nothing to train on: {len(unseen)} queries are unseen, and "
            f"{len(split) - len(unseen)} are seen but share their videos. List more words, as "
            "lemmas."
        )
    ignoring = f" Ignored: {', '.join(sorted(ignored))}." if ignored else ""
    used = {lemma for tagged in words.values() for lemma, _ in tagged}
    unused = ", ".join(sorted((rule.verbs | rule.nouns) - used)[:_WORDS_NAMED])
    remarks = [
        f"{len(rule.verbs)} verbs and {len(rule.nouns)} nouns are listed.{ignoring}",
        *([f"Listed, but the lemma of no sentence's verb or noun: {unused}."] if unused else []),
        f"Of {len(unseen)} unseen queries, {sum(map(rule.has_other_tag, unseen))} have a listed "
        f"word under another tag and {sum(map(rule.has_no_word, unseen))} have no verb or noun.",
    ]
    return WordSplit(split, remarks)


def word_folds(
    queries: Sequence[Query],
    tag: str,
    folds: int,
    *,
    ignored: Collection[str] | None,
    seed: int,
    tagger: str,
) -> list[WordSplit]:
    """Splits that each hold out a share of the verbs, or of the nouns."""
    words = tagging.tag((query.sentence for query in queries), tagger)
    candidates = _mostly_tagged(words, tag).difference(
        _usual_subject(queries) if ignored is None else ignored
    )
    # A word counts under either tag, or a held-out verb could reach training as a noun.
    labels = [{word for word, _ in words[query.sentence]} & candidates for query in queries]
    splits = []
    for held_out in splitting.label_folds(labels, folds, seed):
        named = ", ".join(sorted(held_out)[:_WORDS_NAMED])
        ending = ", ..." if len(held_out) > _WORDS_NAMED else "."
        remark = f"{len(held_out)} {tag.lower()}s are held out: {named}{ending}"
        splits.append(
            WordSplit(splitting.hold_out_labels(queries, labels, held_out, seed), [remark])
        )
    return splits


def _usual_subject(queries: Sequence[Query]) -> set[str]:
    is_usual = 2 * sum(SUBJECT in query.sentence.lower() for query in queries) > len(queries)
    return {SUBJECT} if is_usual else set()


def _mostly_tagged(words: Words, tag: str) -> set[str]:
    """The lemmas that have this tag more often than not. Taggers take "bag" for a verb at times."""
    votes: Counter[str] = Counter()
    for tagged in words.values():
        for lemma, its_tag in tagged:
            votes[lemma] += 1 if its_tag == tag else -1
    return set(+votes)
