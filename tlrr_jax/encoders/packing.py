"""Packs sentences into rows of one length, so that there is little padding and few shapes."""

from collections.abc import Iterator, Sequence

import numpy as np


class PackedRow:
    """Several sentences' tokens side by side. A token sees only those of its own sentence."""

    def __init__(self, length: int, *, causal: bool) -> None:
        self.tokens = np.zeros(length, np.int32)
        self.positions = np.zeros(length, np.int32)
        self.visible = np.eye(length, dtype=bool)
        self.slots: dict[int, list[int]] = {}  # Where each sentence's tokens are, by its index.
        self._causal = causal
        self._used = 0
        self._latest: list[tuple[int, int]] = []  # The latest sentence, as (token, slot).

    def add(self, index: int, tokens: Sequence[int]) -> bool:
        """Adds a sentence, or returns False if it does not fit."""
        slots = []
        if self._causal:  # A token depends on earlier ones alone, so a shared opening is kept once.
            for token, (earlier, slot) in zip(tokens, self._latest, strict=False):
                if token != earlier:
                    break
                slots.append(slot)
        end = self._used + len(tokens) - len(slots)
        if end > len(self.tokens):
            return False
        slots.extend(range(self._used, end))
        self.tokens[slots] = tokens
        self.positions[slots] = range(len(slots))
        self.visible[np.ix_(slots, slots)] = (
            np.tri(len(slots), dtype=bool) if self._causal else True
        )
        self.slots[index] = slots
        self._used, self._latest = end, list(zip(tokens, slots, strict=True))
        return True


def pack(sentences: dict[int, list[int]], length: int, *, causal: bool) -> Iterator[PackedRow]:
    """Rows that hold every sentence once. No sentence may be longer than `length`."""
    row = PackedRow(length, causal=causal)
    for index in sorted(sentences, key=sentences.__getitem__):
        if not row.add(index, sentences[index]):
            yield row
            row = PackedRow(length, causal=causal)
            row.add(index, sentences[index])
    if row.slots:
        yield row
