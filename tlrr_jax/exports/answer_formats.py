"""Answers for other programs: every moment, found or not, as JSON or CSV."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterator, Sequence

from tlrr_jax.exports import spreadsheets
from tlrr_jax.inference.answers import Answer, Moment, is_found
from tlrr_jax.spans import clock

_FIELDS = ("video", "start", "end", "score", "confidence", "presence", "found")
_COLUMNS = ("query", *_FIELDS, "calibrated", "support", "rank", "time")


def as_json(answers: Sequence[Answer], *, calibrated: bool) -> str:
    records = [
        {
            "query": sentence,
            **({"video": video} if video else {}),
            "found": is_found(moments),
            "calibrated": calibrated,
            "moments": [dataclasses.asdict(moment) for moment in moments],
        }
        for sentence, moments, video in answers
    ]
    return json.dumps(records, indent=2)


def as_csv(answers: Sequence[Answer], *, calibrated: bool) -> str:
    """A row per moment, and one with no moment for a sentence that has none."""
    rows = (
        {"query": answer.sentence, "calibrated": calibrated, **row}
        for answer in answers
        for row in _rows(answer)
    )
    return spreadsheets.as_csv(_COLUMNS, rows)


def _rows(answer: Answer) -> Iterator[dict[str, object]]:
    if not answer.moments:
        yield {"video": answer.video, "found": False}
    for moment, rank in zip(answer.moments, _ranks(answer.moments), strict=True):
        yield {
            **{name: getattr(moment, name) for name in _FIELDS},
            "support": moment.supports[0].sentence if moment.supports else None,
            "rank": rank,
            "time": f"{clock(moment.start)} - {clock(moment.end)}",
        }


def _ranks(moments: Sequence[Moment]) -> list[int]:
    """Each moment's place in its video by score, even where they are listed by time."""
    ranks, counts = [0] * len(moments), Counter[str]()
    for index, moment in sorted(enumerate(moments), key=lambda pair: -pair[1].score):
        counts[moment.video] += 1
        ranks[index] = counts[moment.video]
    return ranks
