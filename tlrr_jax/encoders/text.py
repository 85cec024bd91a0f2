"""Sentence vectors by encoder name, each computed once. A warm cache needs no JAX or weights."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import tqdm
from jaxtyping import Float

from tlrr_jax import limits
from tlrr_jax.encoders import catalog, generated
from tlrr_jax.encoders.sentence_cache import SentenceCache
from tlrr_jax.errors import InputError, unknown
from tlrr_jax.rewording.captions import as_caption

GENERATED = generated.NAME
NAMES = (*catalog.TEXT_ENCODERS, GENERATED)

_CHUNK = 512  # The cache is written after every so many sentences.
_REMEMBERED = 2**16  # Vectors kept in memory for each encoder, since the cache is slow to open.


class Embedder:
    """Called with an encoder's name and sentences, gives their vectors. It is a model's `embed`.

    Args:
        revisions: what `revisions` was in an earlier process, to use the same weights again.
            An entry `{"model": "/absolute/folder"}` reads that encoder from a folder.
    """

    def __init__(self, revisions: Mapping[str, catalog.Pin] | None = None) -> None:
        self._pins = dict(revisions or {})
        self._versions: dict[str, catalog.EncoderVersion] = {}
        self._towers: dict[str, Callable[[Sequence[str]], np.ndarray]] = {}
        self._recent: dict[str, dict[str, np.ndarray]] = {}

    @property
    def revisions(self) -> dict[str, dict[str, str]]:
        """The model and revision of every encoder that was pinned or has been used."""
        used = {name: version.pin for name, version in self._versions.items()}
        return {name: dict(pin) for name, pin in sorted((self._pins | used).items())}

    def revision(self, name: str) -> str:
        return name if name == GENERATED else self._version(name).revision

    def width(self, name: str) -> int:
        if name == GENERATED:
            return generated.WIDTH
        if name not in catalog.TEXT_ENCODERS:
            raise unknown("text encoder", name, NAMES)
        return catalog.TEXT_ENCODERS[name].width

    def __call__(self, name: str, sentences: Sequence[str]) -> Float[np.ndarray, "sentences width"]:
        """Float32 unit vectors, from the cache where it has them."""
        width = self.width(name)
        check_sentences(sentences)
        if not sentences:
            return np.zeros((0, width), np.float32)
        if name == GENERATED:
            return self.encode(name, sentences)
        recent = self._recent.setdefault(name, {})
        if len(recent) > _REMEMBERED:
            recent.clear()
        if unknown_yet := set(sentences) - recent.keys():
            recent |= self._through_cache(name, unknown_yet)
        return np.stack([recent[sentence] for sentence in sentences])

    def _through_cache(self, name: str, sentences: set[str]) -> dict[str, np.ndarray]:
        cache = SentenceCache(name, self._version(name).revision)
        vectors = cache.read(sentences)
        # Sorted, so that sentences that open alike meet in a chunk and share that work.
        missing = sorted(sentences - vectors.keys())
        quiet = None if len(missing) > _CHUNK else True
        with tqdm.tqdm(total=len(missing), desc=name, unit="sentence", disable=quiet) as bar:
            for start in range(0, len(missing), _CHUNK):
                chunk = missing[start : start + _CHUNK]
                vectors |= cache.add(chunk, self.encode(name, chunk))
                bar.update(len(chunk))
        return vectors

    def encode(self, name: str, sentences: Sequence[str]) -> Float[np.ndarray, "sentences width"]:
        """The vectors that a call gives, but computed afresh and not cached."""
        check_sentences(sentences)
        if name == GENERATED:
            return np.asarray(generated.embed(sentences), np.float32)
        if name not in self._towers:
            from tlrr_jax.encoders.text_tower import TextTower

            self._towers[name] = TextTower(self._version(name))
        return self._towers[name](sentences)

    def _version(self, name: str) -> catalog.EncoderVersion:
        if name not in self._versions:
            pin = self._pins.get(name)
            self._versions[name] = catalog.resolve(name, catalog.TEXT_ENCODERS, pin)
        return self._versions[name]


def prompt_opening(name: str) -> str:
    """The words put before a sentence. Encoders of pictures match frames better with them."""
    return "a photo of " if name in catalog.FRAME_ENCODERS else ""


def as_prompts(name: str, sentences: Sequence[str]) -> list[str]:
    prompts = (prompt_opening(name) + as_caption(sentence) for sentence in sentences)
    return [prompt[: limits.SENTENCE_CHARACTERS] for prompt in prompts]


def check_sentences(sentences: Sequence[str]) -> None:
    if isinstance(sentences, str):
        raise TypeError("Expected a sequence of sentences, not one string.")
    for number, sentence in enumerate(sentences, start=1):
        if not isinstance(sentence, str):
            raise TypeError(f"A sentence is a string, not {type(sentence).__name__}.")
        if not sentence.strip():
            raise InputError(f"Sentence {number} is empty. Describe the event in a few words.")
        if len(sentence) > limits.SENTENCE_CHARACTERS:
            raise InputError(
                f"Sentence {number} has over {limits.SENTENCE_CHARACTERS:,} characters."
            )
        try:
            sentence.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"Sentence {number} is not valid UTF-8: {sentence[:60]!a}") from error
