"""One video's hits as subtitles, each showing its sentence. Cues may overlap in both formats."""

import html
import math
import re
from collections.abc import Callable, Sequence

from tlrr_jax.exports.hits import Hit, VideoFile
from tlrr_jax.exports.texts import one_line

# Where players see a tag, a style, a line break or a timing. SubRip has no escapes.
_SUBRIP_MARKUP = re.compile(r"<|\{|\\(?=[Nnh])|--(?=>)")


def as_srt(hits: Sequence[Hit]) -> str:
    """An invisible character breaks up whatever would pass for markup."""
    return _cues(hits, ",", lambda text: _SUBRIP_MARKUP.sub("\\g<0>\N{WORD JOINER}", text))


def as_vtt(hits: Sequence[Hit], file: VideoFile) -> str:
    about = [str(file.path)] if file.path else []
    if frames := file.frames:
        about.append(f"{frames.rate:.5g} frames a second, from timecode {frames.timecode(0)}")
    notes = "".join(f"NOTE {_escaped(one_line(line))}\n\n" for line in about)
    return f"WEBVTT\n\n{notes}{_cues(hits, '.', _escaped)}"


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _cues(hits: Sequence[Hit], decimal_mark: str, escaped: Callable[[str], str]) -> str:
    def stamp(time: float) -> str:
        # Rounded up, a cue would miss its first frame.
        seconds, rest = divmod(math.floor(1000 * time + 1e-6), 1000)
        return (
            f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimal_mark}{rest:03}"
        )

    in_order = sorted(hits, key=lambda hit: (hit.moment.start, hit.moment.end))
    return "".join(
        f"{k}\n{stamp(moment.start)} --> {stamp(moment.end)}\n{escaped(one_line(sentence))}\n\n"
        for k, (sentence, moment, _) in enumerate(in_order, 1)
    )
