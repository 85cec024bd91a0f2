"""How often a line is found from other words, how often by chance, and at what cost.

  python -m benchmarks.speech CONVERSATIONS DATA

CONVERSATIONS is `dataset.json` of the package `chitchat-dataset` 0.9.0. DATA is as for
`benchmarks.search`: its sentences describe sights, and are asked as ones that nobody says.
"""

import argparse
import csv
import functools
import itertools
import json
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.speech import talks
from tlrr_jax import compilation_cache, threads
from tlrr_jax.encoders.text import Embedder
from tlrr_jax.inference.answers import Moment
from tlrr_jax.inference.speech import said
from tlrr_jax.inference.speech.transcript import ENCODER, Transcript, Transcripts
from tlrr_jax.inference.teaching.marked import Marked

SIZES = (1, 14, 224)  # Conversations in a library.
COPIES = 50  # Of the twenty hours.
EMBED = Embedder()


def found(library: Transcripts, sentence: str) -> list[Moment]:
    moments = said.moments(library, sentence, EMBED, Marked(sentence, (), ()))
    return [moment for moment in itertools.islice(moments, 5) if moment.found]


def sights(data: Path) -> list[str]:
    def lines(name: str) -> list[str]:
        return (data / name).read_text(encoding="utf-8").splitlines()

    return [
        *(
            json.loads(row)["query"]
            for row in lines("qvhighlights/highlight_val_release.jsonl")[::4]
        ),
        *(row.split("##")[1].strip() for row in lines("charades/charades_sta_test.txt")[::10]),
        *(row["query"] for row in csv.DictReader(lines("msrvtt/sentences.csv"))),
    ]


def accuracy(
    libraries: Sequence[Transcripts], questions: Sequence[talks.Question], unsaid: Sequence[str]
) -> list[float]:
    """Percentages, in the order of the table's columns."""
    first, among, elsewhere = [], [], []
    for question in questions:
        own, (start, end) = question.talk // len(libraries[0].ids), question.span
        right = [
            moment.video == str(question.talk)
            and min(moment.end, end) - max(moment.start, start) > 0.01
            for moment in found(libraries[own], question.sentence)
        ]
        first.append(any(right[:1]))
        among.append(any(right))
        elsewhere += [bool(found(other, question.sentence)) for other in libraries[own - 1 : own]]
    chance = [bool(found(*pair)) for pair in zip(itertools.cycle(libraries), unsaid)]
    return [100 * np.mean(hits) if hits else np.nan for hits in (first, among, chance, elsewhere)]


def cost(parts: Sequence[Transcript], sentences: Sequence[str]) -> None:
    library = Transcripts({str(k): part for k, part in enumerate([*parts] * COPIES)})
    size = sum(array.nbytes for array in library.joined.arrays.values())
    print(f"\n1,000 hours, as {COPIES} copies, take {size / 2**20:.0f} MiB.")
    for kind, asked in ("meaning", sentences), ("phrase", [f'"{words}"' for words in sentences]):
        times = []
        for sentence in asked:
            wall, cpu = time.perf_counter(), time.process_time()
            found(library, sentence)
            times.append((time.perf_counter() - wall, time.process_time() - cpu))
        wall, cpu = 1000 * np.median(times, axis=0)
        print(f"By {kind}, given the vector: {wall:.0f} ms, {cpu:.0f} ms of CPU (median).")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("conversations", type=Path, metavar="CONVERSATIONS")
    parser.add_argument("data", type=Path, metavar="DATA")
    args = parser.parse_args()
    compilation_cache.switch_on()
    conversations, unsaid = talks.read(args.conversations), sights(args.data)
    questions, encode = talks.questions(conversations), functools.partial(EMBED, ENCODER)
    parts = [Transcript.of_video([talk.cues], encode) for talk in conversations]
    encode([*unsaid, *(question.sentence for question in questions)])

    print("| Hours | Half | Questions | First | Among five | Sights | Sights found | Elsewhere |")
    print("|---" * 8 + "|")
    with threads.one_for_blas():
        for size, half in itertools.product(SIZES, "AB"):
            libraries = [
                Transcripts({str(k): parts[k] for k in range(first, first + size)})
                for first in range(0, len(parts), size)
            ]
            hours = sum(talk.cues[-1].end for talk in conversations) / 3600 / len(libraries)
            asked = [question for question in questions if question.half == half]
            others = [sentence for sentence in unsaid if talks.half(sentence) == half]
            first, among, chance, elsewhere = accuracy(libraries, asked, others)
            print(
                f"| {hours:.2f} | {half} | {len(asked)} | {first:.0f} | {among:.0f} "
                f"| {len(others)} | {chance:.1f} | {elsewhere:.0f} |"
            )
        cost(parts, [question.sentence for question in questions[:20]])


if __name__ == "__main__":
    main()
