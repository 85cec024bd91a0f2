"""What is worked out once for some sentences, before any video is read."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from tlrr_jax.inference.teaching.steering import Steered
from tlrr_jax.models.contract import HostArrays
from tlrr_jax.run.rejections import Rejections


class Sentences(NamedTuple):
    """The arrays have a row for each sentence, then one for each way that examples turned it."""

    words: Sequence[str]
    text: HostArrays  # For the model. The next three need a `text_space`.
    directions: HostArrays  # For the scan.
    specific: Float[np.ndarray, "rows width"] | None  # For presence,
    unusualness: Float[np.ndarray, " rows"]  # and for its bar.
    rejections: Rejections  # The run's, and those of the user's marks.
    turned_rows: Mapping[tuple[int, str], int]  # By sentence and recording, "" for any other.
    seconds: Mapping[int, float]  # By row, the usual length of the event, if it has examples.

    def row(self, number: int, recording: str = "") -> int:
        return self.turned_rows.get((number, recording), self.turned_rows.get((number, ""), number))

    def has_examples(self, number: int) -> bool:
        return self.row(number) in self.seconds

    def vectors(self, number: int) -> Float[np.ndarray, "3 width"]:
        """In the order of `Steered`."""
        assert self.specific is not None
        arrays = self.directions["sentence"], self.directions["specific"], self.specific
        return np.stack([array[number] for array in arrays])

    def turned(self, steered: Mapping[tuple[int, str], Steered]) -> "Sentences":
        if not steered:
            return self
        assert self.specific is not None
        numbers, count = [number for number, _ in steered], len(self.words)
        within, level, specific, seconds = zip(*steered.values(), strict=True)
        new = {"sentence": np.stack(within), "specific": np.stack(level)}
        text, directions = (
            {
                name: np.concatenate([old, new.get(name, old[numbers])])
                for name, old in arrays.items()
            }
            for arrays in (self.text, self.directions)
        )
        # A sentence that has been shown is not vague, however odd its words.
        unusualness = self.unusualness[numbers] * [usual is None for usual in seconds]
        return Sentences(
            self.words,
            text,
            directions,
            np.concatenate([self.specific, specific]),
            np.concatenate([self.unusualness, unusualness]),
            self.rejections,
            {key: row for row, key in enumerate(steered, count)},
            {row: usual for row, usual in enumerate(seconds, count) if usual is not None},
        )

    def rejecting(self, rejections: Rejections) -> "Sentences":
        """Where a sentence has earlier rejections too, the scan and the spans go by these."""
        specific, words = self.specific, [*self.words]
        if specific is not None:
            words += [self.words[number] for number, _ in self.turned_rows]
            specific = rejections.steer(words, specific)
        return self._replace(specific=specific, rejections=self.rejections + rejections)
