"""The verbs and nouns of sentences, by spaCy."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import tqdm

from tlrr_jax import digests
from tlrr_jax.errors import InputError

VERB, NOUN = "VERB", "NOUN"
Word = tuple[str, str]  # A lower-case lemma, and its tag.
Words = Mapping[str, Sequence[Word]]  # By sentence.

DEFAULT_TAGGER = "en_core_web_sm"
# The parser would retag some auxiliaries. The manifests were made without it.
_UNUSED_PIPES = ("parser", "ner", "senter")


def tag(sentences: Iterable[str], tagger: str = DEFAULT_TAGGER) -> Words:
    """`tagger` is an installed spaCy pipeline or its folder. The result is cached."""
    import spacy

    try:
        pipeline = spacy.load(tagger, exclude=_UNUSED_PIPES)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the tagger {tagger!r}. Install it with `python -m spacy download "
            f"{DEFAULT_TAGGER}`, or give its folder with --tagger. ({error})"
        ) from None
    if not pipeline.has_pipe("lemmatizer"):
        raise InputError(f"The tagger {tagger!r} has no lemmatizer.")
    distinct = list(dict.fromkeys(sentences))

    def compute() -> list[list[Word]]:
        documents = pipeline.pipe(distinct, batch_size=128)
        return [
            [(token.lemma_.lower(), token.pos_) for token in document if token.pos_ in (VERB, NOUN)]
            for document in tqdm.tqdm(documents, "Tagging", len(distinct), delay=2, disable=None)
        ]

    weights = digests.of_files(sorted(filter(Path.is_file, Path(str(pipeline.path)).rglob("*"))))
    tagged = digests.remembered(
        [spacy.__version__, pipeline.pipe_names, weights, distinct], compute
    )
    return {
        sentence: [(lemma, pos) for lemma, pos in words]
        for sentence, words in zip(distinct, tagged, strict=True)
    }
