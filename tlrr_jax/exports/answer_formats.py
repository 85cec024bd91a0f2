"""Answers for other programs: every moment, found or not, as JSON or a table."""

import dataclasses
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tlrr_jax.exports.hits import VideoFile
from tlrr_jax.inference.answers import Answer, Moment, is_found
from tlrr_jax.spans import clock

COLUMNS = (
    *("query", "video", "start", "end", "score", "confidence", "presence", "found"),
    *("calibrated", "support", "rank", "time", "evidence", "line"),
    *("timecode", "path", "fps", "file_timecode", "file_seconds"),
)


def as_json(
    answers: Sequence[Answer],
    files: Mapping[str, VideoFile] | None = None,
    *,
    calibrated: bool | None,
) -> str:
    def record(moment: Moment) -> dict[str, object]:
        return _of_moment(moment) | (_of_file(moment, files[moment.video]) if files else {})

    records = [
        {
            "query": sentence,
            **({"video": video} if video else {}),
            "found": is_found(moments),
            "calibrated": calibrated,
            "moments": list(map(record, moments)),
        }
        for sentence, moments, video in answers
    ]
    return json.dumps(records, indent=2)


def rows(
    answers: Sequence[Answer], files: Mapping[str, VideoFile], *, calibrated: bool | None
) -> Iterator[dict[str, object]]:
    """A row per moment, and one with no moment for a sentence that has none."""
    ranks = iter(_ranks([(answer.sentence, each) for answer in answers for each in answer.moments]))
    for sentence, moments, video in answers:
        asked = {"query": sentence, "calibrated": calibrated}
        if not moments:
            yield asked | {"video": video, "found": False}
        for moment in moments:
            row = asked | _of_moment(moment) | _of_file(moment, files[moment.video])
            row["support"] = moment.supports[0].sentence if moment.supports else None
            row |= {"rank": next(ranks), "time": time_cell(moment)}
            yield {name: row[name] for name in COLUMNS}


def time_cell(moment: Moment) -> str:
    return f"{clock(moment.start)} - {clock(moment.end)}"


def timecode_cell(moment: Moment, file: VideoFile) -> str | None:
    if frames := file.frames:
        return " - ".join(frames.timecode(frames.at(time)) for time in (moment.start, moment.end))
    return None


def _of_moment(moment: Moment) -> dict[str, object]:
    return dataclasses.asdict(moment) | {
        "score": None if math.isnan(moment.score) else moment.score,  # A row added by hand.
        "evidence": "seen" if moment.line is None else "said",
    }


def _of_file(moment: Moment, file: VideoFile) -> dict[str, object]:
    frames = file.frames
    return {
        "timecode": timecode_cell(moment, file),
        # A file's name may not be valid UTF-8.
        "path": file.path and str(file.path).encode(errors="backslashreplace").decode(),
        "fps": frames and frames.rate,
        "file_timecode": frames and frames.timecode(0),
        "file_seconds": file.header.duration,
    }


def _ranks(asked: Sequence[tuple[str, Moment]]) -> list[int | None]:
    """Each moment's place by score for its sentence and video, even where listed by time."""
    ranks: list[int | None] = [None] * len(asked)
    counts = Counter[tuple[str, str]]()
    scored = [index for index, (_, moment) in enumerate(asked) if not math.isnan(moment.score)]
    for index in sorted(scored, key=lambda index: -asked[index][1].score):
        sentence, moment = asked[index]
        counts[sentence, moment.video] += 1
        ranks[index] = counts[sentence, moment.video]
    return ranks
