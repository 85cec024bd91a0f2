"""A video's subtitles, from the files beside it and the text tracks inside it, on its own clock."""

import bisect
import collections
import contextlib
import html
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import charset_normalizer
import pysubs2

from tlrr_jax import digests
from tlrr_jax.errors import InputError
from tlrr_jax.outputs import Outputs
from tlrr_jax.readers import text_files
from tlrr_jax.readers.annotations.tracks import subtitle_format
from tlrr_jax.video import container, demuxing

_FORMAT = 1  # Raise it when the same text tracks start to give other cues.
_DEMUXERS = {"srt": "srt", "vtt": "webvtt", "ass": "ass", "ssa": "ass"}
_TIMED_TEXT = re.compile(r"^.*-->.*\n.+", re.MULTILINE)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_OPEN_SECONDS = 3.0  # How long a cue lasts that states no end.
# A cue with more words in less time cannot be read. It is an animation, or a drone's log.
_FLASH_SECONDS, _FLASH_WORDS = 0.05, 3
_ROLLING_SHARE = 0.3  # Captions roll if this share of the cues repeat the one before.
_TOUCHING_SECONDS = 0.1
_LATE_SHARE = 0.1  # With more cues after the video's end, the subtitles are for another cut.


class Cue(NamedTuple):
    start: float
    end: float
    text: str


Track = list[Cue]


class Subtitles(NamedTuple):
    tracks: list[Track]  # Each has cues, in time order. A cue's text is one line.
    flaws: list[str]  # What to warn of, as sentences.


def read(video: Path, duration: float, beside: Sequence[Path]) -> Subtitles:
    """What cannot be read is left out and named among the flaws."""
    tracks, flaws = list[Track](), list[str]()
    for path in [*beside, video]:
        try:
            found = _inside(video) if path == video else _of_file(path)
        except InputError as error:
            flaws.append(f"{error} Its subtitles are not searched.")
            continue
        flaws += found.flaws
        for track in map(_tidied, found.tracks):
            kept = [
                Cue(max(start, 0), min(end, duration), text)
                for start, end, text in track
                if end > 0 and start < duration
            ]
            if (late := len(track) - len(kept)) > _LATE_SHARE * len(track):
                flaws.append(
                    f"{path}: {late} of {len(track)} cues lie outside the video's "
                    f"{duration:.1f} s. The subtitles may be for another cut."
                )
            if kept and kept not in tracks:
                tracks.append(kept)
    return Subtitles(tracks, flaws)


def _of_file(path: Path) -> Subtitles:
    if not path.is_file():  # Reading a pipe would wait for ever.
        raise InputError(f"Cannot read {path}: it is a broken link, or no ordinary file.")
    data, flaws = text_files.read_bytes(path), list[str]()
    if any(Outputs(command).is_ours(path) for command in ("locate", "convert")):
        return Subtitles([], [])  # Answers, exported for a player. Nobody says them.
    try:
        text = text_files.decode(data, path)
    except InputError:
        guess = _in_code_page(data, path)
        text = text_files.decode(guess.output(), path)
        flaws.append(
            f"{path} is not Unicode, and is read as {guess.encoding}. If its letters come out "
            "wrong, save it as UTF-8."
        )
    if not text.strip():  # What a speech recogniser writes for a silent video.
        return Subtitles([], [])
    form = subtitle_format(text) or path.suffix[1:].lower()
    try:
        with av.open(io.BytesIO(text.lstrip().encode()), "r", _DEMUXERS[form]) as opened:
            cues = [cue for packet in demuxing.packets(opened) for cue in _cues(packet)]
    except av.FFmpegError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    written = len(set(_TIMED_TEXT.findall(text)))
    if not cues and (written or not subtitle_format(text)):
        raise InputError(f"{path} holds no cue, such as 00:00:02,000 --> 00:00:08,000 and a line.")
    if form in ("srt", "vtt") and len(cues) < written:
        flaws.append(f"{path} is damaged: only {len(cues)} of {written} cues can be read.")
    return Subtitles([cues], flaws)


def _in_code_page(data: bytes, path: Path) -> charset_normalizer.CharsetMatch:
    """Older subtitles are often in that of their language. The Western one is the commonest."""
    guesses = charset_normalizer.from_bytes(data)
    if (best := guesses.best()) is None:
        raise InputError(f"{path} is not text in any known encoding.")
    tied = (g for g in guesses if g.chaos <= best.chaos and g.coherence >= best.coherence)
    return next((guess for guess in tied if "cp1252" in guess.could_be_from_charset), best)


def _inside(video: Path) -> Subtitles:
    """Remembered by the video's content, since a text track is spread over the whole file."""
    try:
        key = ["text tracks", _FORMAT, digests.of_files([video])]
    except OSError as error:
        raise InputError(f"Cannot read {video}: {error.strerror}.") from None
    tracks, has_others = digests.remembered(key, lambda: _text_tracks(video))
    if has_others and not tracks:
        raise InputError(f"{video} holds subtitles as pictures or teletext, and none as text.")
    return Subtitles([[Cue(*cue) for cue in track] for track in tracks], [])


def _text_tracks(video: Path) -> tuple[list[Track], bool]:
    """The text tracks, and whether the video has subtitles of another kind."""
    tracks = collections.defaultdict[int, Track](list)
    with demuxing.open_file(video) as opened:
        streams = opened.streams.subtitles
        texts = [s.index for s in streams if s.codec_context and s.codec_context.codec.text_sub]
        for packet in demuxing.packets(opened, *texts) if texts else ():
            tracks[packet.stream_index] += _cues(packet)
    shift = float(container.read_timeline(video).offsets[0]) if tracks else 0
    shifted = [[Cue(a + shift, b + shift, text) for a, b, text in t] for t in tracks.values()]
    return shifted, len(texts) < len(streams)


def _cues(packet: av.Packet) -> Iterable[Cue]:
    if packet.pts is None or packet.time_base is None:
        return
    start = float(packet.pts * packet.time_base)
    seconds = float((packet.duration or 0) * packet.time_base)
    end = start + (seconds if seconds > 0 else _OPEN_SECONDS)
    with contextlib.suppress(av.FFmpegError):  # A player too goes on past a damaged cue.
        for subtitle in packet.decode():
            # FFmpeg turns every format into ASS, where the text follows eight other fields.
            styled = subtitle.ass.decode(errors="replace").split(",", 8)[-1]  # type: ignore[union-attr]
            event = pysubs2.SSAEvent(text=styled)
            text = "" if event.is_drawing else html.unescape(_TAG.sub("", event.plaintext))
            yield Cue(start, end, text)


def _tidied(cues: Iterable[Cue]) -> Track:
    """Each line once, in time order, and over by the time that the next one starts."""
    legible = (
        cue
        for cue in dict.fromkeys(cues)  # ASS draws a line twice to give it a shadow.
        if (words := len(cue.text.split()))
        and (cue.end - cue.start >= _FLASH_SECONDS or words <= _FLASH_WORDS)
    )
    track = _unrolled(sorted(legible, key=lambda cue: cue.start))
    starts = [cue.start for cue in track] + [float("inf")]
    return [
        Cue(start, min(end, starts[bisect.bisect_right(starts, start)]), " ".join(text.split()))
        for start, end, text in track
    ]


def _unrolled(cues: Track) -> Track:
    """Automatic captions show each line again above the next one, or grow it word by word."""
    repeated = [0, *itertools.starmap(_repeated_words, itertools.pairwise(cues))]
    if sum(map(bool, repeated)) <= _ROLLING_SHARE * len(cues):
        return cues
    track: Track = []
    for cue, count in zip(cues, repeated, strict=True):
        if new := cue.text.split()[count:]:
            track.append(cue._replace(text=" ".join(new)))
        else:
            track[-1] = track[-1]._replace(end=cue.end)
    return track


def _repeated_words(before: Cue, cue: Cue) -> int:
    """How many of the cue's first words are the last lines of the one before."""
    if cue.start - before.end > _TOUCHING_SECONDS:
        return 0
    lines, words = before.text.splitlines(), cue.text.split()
    endings = (" ".join(lines[first:]).split() for first in range(len(lines)))
    return next((len(ending) for ending in endings if words[: len(ending)] == ending), 0)
