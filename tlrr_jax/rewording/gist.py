"""Whether two sentences say the same, for marks: "opens a door" is not "closes a door"."""

import functools
import re

from tlrr_jax.rewording import verbs
from tlrr_jax.rewording.captions import as_caption
from tlrr_jax.rewording.sentence import LINKS, Sentence

Gist = tuple[str, ...]
_ARTICLES = frozenset(("a", "an", "the"))


@functools.lru_cache(2**16)
def gist(sentence: str) -> Gist:
    """What two wordings of one sentence share: not their case, articles, tense or punctuation."""
    words = Sentence(as_caption(_with_names_kept(sentence))).words if sentence.strip() else []
    kept = tuple(_one_form(word) for word in words if word not in _ARTICLES)
    return kept or tuple(sentence.split())


def _with_names_kept(sentence: str) -> str:
    """Spells the "A" of "rat A" apart from the article, so that its marks are not rat B's too."""
    capitals_tell = not (sentence.istitle() or sentence.isupper())

    def spelled(match: re.Match[str]) -> str:
        following = (match[2] or "").lower()
        is_verb = following.endswith("s") and verbs.read(following) is not None
        is_name = (match[1] == "A" and capitals_tell) or not following or following in LINKS
        return "_a" if is_name or is_verb else match[0]

    return re.sub(r"(?<=\w )([Aa])\b(?= \W*(\w+)|)", spelled, sentence)


def _one_form(word: str) -> str:
    """A caption changes only sure verbs, so it leaves "the dog jumps" apart from "a dog jumps"."""
    verb = verbs.read(word)
    return verbs.with_ing(verb.base) if verb else word
