"""Makes it count for little how a sentence introduces the person who acts.

"The homeowner" pulls a sentence's vector towards houses, and "a man" away from a woman who does
the very thing asked for. No list holds all such words, nor all that may be said before them, so the
sentence encoder judges what can go. "A dog" and "the door" keep their full weight.
"""

import itertools
from collections.abc import Callable, Sequence

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.models.contract import Embed, HostArrays
from tlrr_jax.rewording import subjects

# A phrase is of the first kind in a pair if it is closer to the mean of those examples.
_PEOPLE_OR_THINGS = (
    "a person, a man, a woman, a child, an adult, a worker, a student, a friend, a visitor, "
    "an owner, a performer, an athlete, an expert, a relative, a stranger",
    "an animal, a dog, a bird, an insect, a vehicle, a car, a machine, a device, a tool, "
    "an object, a door, a light, a table, a meal, a wave, a fire, a plant, a building, a cloud, "
    "a ball, a screen",
)
_REMARKS_OR_SIGHTS = (
    "we can see that, the video shows how, note that, it seems that, i believe, at that time, "
    "look at how, in this moment, what happens is that, later on, find where, it is clear that",
    "a window opens when, in a garden, a cat runs to, a bus stops and, holding a cup, outside in "
    "the rain, after dinner, a ball hits, smiling, on a sofa, an old, a phone rings and",
)


def by_anyone(sentences: Sequence[str], encoder: str, embed: Embed) -> list[str]:
    """The sentences, opening with "a person" if they are about one."""

    def of_first_kind(kinds: tuple[str, str], phrases: list[str]) -> list[bool]:
        first, second = (unit_length(embed(encoder, kind.split(", ")).mean(0)) for kind in kinds)
        return (embed(encoder, phrases) @ (first - second) > 0).tolist()

    neutral = [subjects.supplied(sentence) for sentence in sentences]
    for split, kinds in (
        (subjects.after_opening, _REMARKS_OR_SIGHTS),
        (subjects.replaced, _PEOPLE_OR_THINGS),
    ):
        if pairs := {k: pair for k, text in enumerate(neutral) if (pair := split(text))}:
            may_go = of_first_kind(kinds, [phrase for phrase, _ in pairs.values()])
            for k in itertools.compress(pairs, may_go):
                neutral[k] = pairs[k][1]
    return neutral


def blended(
    prepare: Callable[[Sequence[str]], HostArrays],
    sentences: Sequence[str],
    neutral: Sequence[str],
    as_written: float,
) -> HostArrays:
    """The unit vectors that `prepare` gives, each mixed with that of its `neutral` sentence."""
    vectors = prepare(sentences)
    if changed := [k for k, sentence in enumerate(sentences) if sentence != neutral[k]]:
        for name, of_anyone in prepare([neutral[k] for k in changed]).items():
            mixed = of_anyone + as_written * (vectors[name][changed] - of_anyone)
            vectors[name][changed] = unit_length(mixed)
    return vectors
