"""Text as the words that an exact phrase is matched by."""

import unicodedata
import zlib
from collections.abc import Sequence

import regex

# Scripts that put no spaces between words. Each of their characters counts as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}ー"
_WORD = regex.compile(
    rf"[[{_UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+",
    regex.V1,
)
_IGNORED = regex.compile(
    # Accents, and the vowel points of Hebrew and Arabic. In other scripts a mark is a letter.
    r"[\p{Block=Combining_Diacritical_Marks}[\p{M}&&[\p{Block=Hebrew}\p{Block=Arabic}]]]"
    r"|[\p{Default_Ignorable_Code_Point}--\u200b]"  # Such as a soft hyphen.
    r"|(?<=n)['\u2018\u2019](?=t\b)"  # Or "can" would be found in "can't".
    r"|(?<=\d),(?=\d{3}\b)",
    regex.V1,
)
_STROKED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_DOUBLE, _SINGLE = '"“”„«»「」『』', "'\u2018\u2019"
_QUOTED = regex.compile(  # Single marks may have apostrophes between them.
    rf"\s*(?:[{_DOUBLE}][^{_DOUBLE}]+[{_DOUBLE}]"
    rf"|[{_SINGLE}](?:[^{_SINGLE}]|\b[{_SINGLE}]\b)+[{_SINGLE}])[\s.?!]*"
)
# A quarter of spoken English is these, and next to nothing of other languages.
_ENGLISH = frozenset(
    "the and you that it to this what with have are for not your they but be my just like "  # noqa: SIM905
    "i we is of was".split()
)
_ENGLISH_SHARE = 0.12
_WORDS_TO_TELL = 50


def words(text: str) -> list[str]:
    """Without case, accents and punctuation."""
    folded = unicodedata.normalize("NFKD", text).casefold().translate(_STROKED)
    return _WORD.findall(_IGNORED.sub("", folded))


def numbered(words: Sequence[str]) -> list[int]:
    """A checksum of each word. Unlike its place in a vocabulary, it is the same in every video."""
    return [zlib.crc32(word.encode()) for word in words]


def is_quoted(sentence: str) -> bool:
    """Whether one pair of quotation marks encloses it all."""
    return _QUOTED.fullmatch(sentence) is not None


def is_english(words: Sequence[str]) -> bool:
    """A few words cannot tell, so any in Latin letters pass."""
    if len(words) < _WORDS_TO_TELL:
        return all(word.isascii() for word in words)
    return sum(word in _ENGLISH for word in words) >= _ENGLISH_SHARE * len(words)
