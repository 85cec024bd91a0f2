"""The page for `locate`'s answers: each moment on its video's timeline, and what led to it."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Answer, Moment, ScoreMap, Video
from tlrr_jax.inference.request import Request
from tlrr_jax.inference.worth_showing import closest
from tlrr_jax.records import Span
from tlrr_jax.report import pages, score_maps
from tlrr_jax.report.media import LONGEST_CLIP, Media, data_url
from tlrr_jax.spans import clock

if TYPE_CHECKING:
    from pathlib import Path

    from tlrr_jax.inference.localizer import Localizer

_log = logging.getLogger(__name__)
_MOST_MOMENTS, _MOST_FOR_A_SENTENCE = 500, 20
_STRIP_FRAMES, _STRIP_PIXELS, _POSTER_PIXELS = 10, 192, 480
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)
_MOST_TICKS = 7
_CLOSE_UP_SHARE = 0.75  # A window that holds more of the video would only repeat its timeline.


@dataclasses.dataclass(frozen=True)
class Stretch:
    """A video, or one window of it, as thumbnails over a score curve."""

    span: Span
    stills: list[str]
    curve: score_maps.Drawing

    @property
    def ticks(self) -> list[tuple[int, str]]:
        start, end = self.span
        steps = itertools.chain(_TICK_SECONDS, itertools.count(3600, 3600))
        step = next(step for step in steps if end - start <= _MOST_TICKS * step)
        times = range(int(np.ceil(start / step)) * step, int(end) + 1, step)
        return [(time, clock(time).removesuffix(".0")) for time in times]


@dataclasses.dataclass
class Shown:
    rank: int  # By score.
    number: int  # Its place in the answer, which for every occurrence is by time.
    moment: Moment
    path: "Path | None"
    poster: str | None
    window: Span | None = None  # Where the model read it, if it did.
    close_up: Stretch | None = None  # The window, if the video is longer.
    proposals: score_maps.Drawing | None = None
    playable: bool = False


@dataclasses.dataclass(frozen=True)
class Drawn:
    sentence: str
    video: str | None  # If it was asked of this one alone.
    listed: Sequence[Moment]  # All of the answer, or else the closest moment.
    moments: list[Shown]  # As many of those as there is room for.
    videos: dict[str, Stretch]  # By id, in the order of `moments`.

    @property
    def found(self) -> list[Moment]:
        return [moment for moment in self.listed if moment.found]

    @property
    def found_seconds(self) -> float:
        return sum(moment.end - moment.start for moment in self.found)


def check_size(sentences: Sequence[str]) -> None:
    if len(sentences) > _MOST_MOMENTS:
        raise InputError(
            f"A page shows up to {_MOST_MOMENTS} sentences, not {len(sentences):,}. Use --csv."
        )


def render(
    localizer: "Localizer",
    request: Request,
    answers: Sequence[Answer],
    video_of: Callable[[str], Video],
    searched: Mapping[str, float],
    summary: str = "",
) -> str:
    """The page as one file's text.

    Args:
        video_of: gives the encoded video for a moment's `video`.
        searched: the seconds of every video that was searched.
        summary: says what was skipped.
    """
    check_size([answer.sentence for answer in answers])
    media = Media()
    most = min(_MOST_FOR_A_SENTENCE, _MOST_MOMENTS // len(answers))
    score_map = functools.partial(request.score_map, localizer)
    gone: set[Path] = set()
    drawn = [
        _draw(score_map, answer, _listed(request, answer), most, video_of, media, gone)
        for answer in answers
    ]
    if gone:
        _log.warning("The page has no pictures of files that are not there, such as %s.", min(gone))
    # Every sentence's best moment gets its clip before any sentence's second.
    for shown in sorted((s for answer in drawn for s in answer.moments), key=lambda s: s.rank):
        if shown.path:
            shown.playable = media.play(shown.path, shown.moment.start, shown.moment.end)
    return pages.render(
        "player",
        "answers",
        answers=drawn,
        every_occurrence=request.every_occurrence,
        searched=searched,
        summary=summary,
        run=localizer.run,
        calibrated=localizer.calibrated,
        media=media,
        longest_clip=LONGEST_CLIP,
        clock=clock,
        outline=score_maps.outline,
        picture=lambda drawing: data_url(score_maps.picture(drawing), "png"),
    )


def _listed(request: Request, answer: Answer) -> Sequence[Moment]:
    near = closest(answer.moments)
    return request.shown(answer) or ([near] if near else [])


def _draw(
    score_map: Callable[[Video, str], ScoreMap],
    answer: Answer,
    moments: Sequence[Moment],
    most: int,
    video_of: Callable[[str], Video],
    media: Media,
    gone: set["Path"],
) -> Drawn:
    """Adds to `gone` the files that are not there, whose moments get no pictures."""
    best = sorted(range(len(moments)), key=lambda index: -moments[index].score)[:most]
    kept = sorted(best)
    shown, overviews = [], {}
    for name in dict.fromkeys(moments[index].video for index in kept):
        video = video_of(name)
        scored, whole = score_map(video, answer.sentence), (0.0, video.duration)
        if video.path and not video.path.exists():  # Its drive is unplugged.
            gone.add(video.path)
            video = dataclasses.replace(video, path=None)
        overviews[name] = Stretch(
            whole, _strip(video, whole, media), score_maps.curve(scored, whole)
        )
        shown += [
            _show(best.index(index) + 1, index + 1, moments[index], video, scored, media)
            for index in kept
            if moments[index].video == name
        ]
    return Drawn(answer.sentence, answer.video, moments, shown, overviews)


def _show(
    rank: int, number: int, moment: Moment, video: Video, scored: ScoreMap, media: Media
) -> Shown:
    middle = (moment.start + moment.end) / 2
    poster = media.still(video.path, middle, _POSTER_PIXELS) if video.path else None
    shown = Shown(rank, number, moment, video.path, poster)
    if moment.line is None and (window := score_maps.window_of(scored, moment)) is not None:
        start, end = scored.windows[window].tolist()
        shown.window, shown.proposals = (start, end), score_maps.proposal_map(scored, window)
        if end - start < _CLOSE_UP_SHARE * video.duration:
            curve = score_maps.curve(scored, shown.window, window)
            shown.close_up = Stretch(shown.window, _strip(video, shown.window, media), curve)
    return shown


def _strip(video: Video, span: Span, media: Media) -> list[str]:
    middles = np.linspace(*span, 2 * _STRIP_FRAMES + 1)[1::2].tolist()
    return [media.still(video.path, time, _STRIP_PIXELS) for time in middles] if video.path else []
