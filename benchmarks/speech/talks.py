"""Real conversations as subtitles, and questions about them.

The conversations are BYU's Chit-Chat dataset. Each question was written by a model for one
message, once in other words and once as a topic.
"""

import csv
import json
import re
import textwrap
import zlib
from pathlib import Path
from typing import NamedTuple

from tlrr_jax.video.subtitles import Cue

_WORDS_A_SECOND = 2.5
_WORDS, _TALK_WORDS = 180_000, range(400, 1501)
_CUE_CHARACTERS = 64


class Talk(NamedTuple):
    id: str
    cues: list[Cue]
    messages: list[tuple[float, float]]  # When each is said.


class Question(NamedTuple):
    sentence: str
    kind: str
    talk: int
    span: tuple[float, float]
    half: str  # The constants were chosen on "A".


def half(name: str) -> str:
    return "AB"[zlib.crc32(name.encode()) % 2]


def read(path: Path) -> list[Talk]:
    """Twenty hours of the conversations that last some minutes."""
    talks, words = [], 0
    for id_, conversation in sorted(json.loads(path.read_bytes()).items()):
        messages = [message["text"] for turn in conversation["messages"] for message in turn]
        if (count := len(" ".join(messages).split())) in _TALK_WORDS:
            if (words := words + count) > _WORDS:
                break
            talks.append(_spoken(id_[:6], messages))
    return talks


def questions(talks: list[Talk]) -> list[Question]:
    numbers = {talk.id: number for number, talk in enumerate(talks)}
    with Path(__file__).with_name("questions.csv").open(encoding="utf-8") as file:
        rows = [(numbers[row["conversation"]], row) for row in csv.DictReader(file)]
    return [
        Question(row[kind], kind, k, talks[k].messages[int(row["message"])], half(talks[k].id))
        for k, row in rows
        for kind in ("reworded", "topic")
    ]


def _spoken(id_: str, messages: list[str]) -> Talk:
    talk, time = Talk(id_, [], []), 0.0
    for message in messages:
        start = time
        for sentence in re.split(r"(?<=[.?!])\s+", message):
            for line in textwrap.wrap(sentence, _CUE_CHARACTERS):
                talk.cues.append(
                    Cue(time, time := time + len(line.split()) / _WORDS_A_SECOND, line)
                )
        talk.messages.append((start, time))
    return talk
