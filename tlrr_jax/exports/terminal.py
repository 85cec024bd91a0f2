"""Answers as text for people."""

from collections.abc import Iterator, Sequence

from tlrr_jax.inference.answers import Answer, Moment, is_found
from tlrr_jax.inference.request import Request
from tlrr_jax.inference.worth_showing import closest
from tlrr_jax.spans import clock


def as_text(
    request: Request, answers: Sequence[Answer], *, name_videos: bool, say_seen: bool = False
) -> str:
    """`say_seen` is for a search with subtitles. In any other, every answer was seen."""
    return "\n\n".join(
        "\n".join(_lines(request, answer, name_videos, say_seen)) for answer in answers
    )


def _lines(request: Request, answer: Answer, name_videos: bool, say_seen: bool) -> Iterator[str]:
    yield _printable(f"{answer.video}: {answer.sentence}" if answer.video else answer.sentence)
    name_videos = name_videos and not answer.video
    if shown := request.shown(answer):
        if not is_found(shown):
            yield "  Not found. The closest moments:"
        yield from _rows(shown, name_videos, say_seen)
        if request.every_occurrence:
            if seen := [moment for moment in shown if moment.line is None]:
                yield f"  {_total(seen, name_videos)}"
            if said := sum(moment.found for moment in shown if moment.line is not None):
                yield f"  Said {_counted(said, 'time')}."
    elif near := closest(answer.moments):
        place = f" in {_printable(near.video)}" if name_videos else ""
        line = "" if near.line is None else f", at {_quote(near.line)}"
        yield f"  Not found. The closest moment is {_times(near)}{place}{line}."
    else:
        yield "  Not found."


def _rows(moments: Sequence[Moment], name_videos: bool, say_seen: bool) -> Iterator[str]:
    videos = [_printable(moment.video) for moment in moments]
    times = list(map(_times, moments))
    video_width, time_width = max(map(len, videos)), max(map(len, times))
    for moment, video, time in zip(moments, videos, times, strict=True):
        cells = [video.ljust(video_width)] if name_videos else []
        cells.append(time.rjust(time_width))
        if moment.confirmed:
            cells.append("confirmed")
        elif moment.confidence is None:
            cells.append(f"score {moment.score:.3f}")
        else:
            cells.append(f"confidence {moment.confidence:.2f}")
        if moment.line is not None:
            cells.append(f"said {_quote(moment.line)}")
        elif say_seen:
            cells.append("seen")
        if moment.found:
            cells += [f'like "{_printable(support.sentence)}"' for support in moment.supports[:1]]
        else:
            cells.append("(not found)")
        yield "  " + "  ".join(cells)


def _total(events: Sequence[Moment], name_videos: bool) -> str:
    count = _counted(len(events), "event" if all(event.found for event in events) else "candidate")
    if name_videos:
        count += f" in {_counted(len({event.video for event in events}), 'video')}"
    return f"{count}, {clock(sum(event.end - event.start for event in events))} in all."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _times(moment: Moment) -> str:
    return f"{clock(moment.start)} - {clock(moment.end)}"


def _quote(line: str) -> str:
    return f'"{_printable(line)}"'


def _printable(text: str) -> str:
    """Escapes control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))
