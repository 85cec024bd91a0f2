"""How often and for how long each sentence's event happens in each video."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from tlrr_jax.exports import spreadsheets
from tlrr_jax.inference.answers import Answer

_COLUMNS = (
    *("query", "video", "count", "total_seconds", "mean_seconds", "first_onset"),
    *("share", "duration"),
)


def as_csv(
    answers: Sequence[Answer],
    durations: Mapping[str, float],
    subtitled: Collection[str] | None = None,
) -> str:
    """A row for each sentence and each video that it was asked of, with or without events.

    Args:
        answers: events that do not overlap, as `find_all` gives them.
        durations: the seconds of every video that was searched.
        subtitled: the videos whose subtitles were searched. A mention is no occurrence, so what
            is said has a column of its own.
    """
    rows = (row for answer in answers for row in _rows(answer, durations, subtitled or ()))
    return spreadsheets.as_csv((*_COLUMNS, "said_count") if subtitled else _COLUMNS, rows)


def _rows(
    answer: Answer, durations: Mapping[str, float], subtitled: Collection[str]
) -> Iterator[dict[str, object]]:
    by_video = defaultdict(list)
    for event in answer.moments:
        by_video[event.video].append(event)
    for video in [answer.video] if answer.video else durations:
        events = [event for event in by_video[video] if event.line is None]
        total = sum(event.end - event.start for event in events)
        yield {
            "query": answer.sentence,
            "video": video,
            "count": len(events),
            "total_seconds": total,
            # Empty without events: a zero would pull down a column's average.
            "mean_seconds": total / len(events) if events else None,
            "first_onset": min((event.start for event in events), default=None),
            "share": total / durations[video],
            "duration": durations[video],
        } | ({"said_count": len(by_video[video]) - len(events)} if video in subtitled else {})
