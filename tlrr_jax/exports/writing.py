"""Writes answers to a file in the format that its extension names."""

import contextlib
import glob
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.exports import answer_formats, edl, elan, spreadsheets, subtitles, timelines
from tlrr_jax.exports.hits import Cut, Hit, VideoFile
from tlrr_jax.inference.answers import Answer, Moment
from tlrr_jax.outputs import Outputs
from tlrr_jax.readers import names

TABLES = (".csv", ".xlsx", ".json")  # They hold every moment, found or not.
TRACKS = (".srt", ".vtt", ".eaf")  # A file is about one video.
TIMELINES = (".xml", ".edl", ".otio")  # They need each video's file.
SUFFIXES = (*TABLES, *TRACKS, *TIMELINES)

_log = logging.getLogger(__name__)
_MOST_NAMED = 5

Contents = Mapping[Path, str | bytes]


def write(
    answers: Sequence[Answer],
    videos: Mapping[str, Path | VideoFile | None],
    path: Path,
    outputs: Outputs,
    *,
    pad: float = 0.0,
    calibrated: bool | None = None,
    shown: Callable[[Answer], Sequence[Moment]] = lambda answer: answer.moments,
) -> list[Path]:
    """Gives the files that it wrote. If one of them may not be written, none is.

    That is `path` alone, unless one file cannot hold the answers. For several videos, `hits.srt`
    becomes `hits/VIDEO.srt`. For several frame rates, `hits.edl` becomes `hits.25fps.edl`.

    Args:
        videos: the file of each video that was searched, by id. None: it has none.
        path: without an extension, it gets CSV.
        pad: seconds to add at each end of a moment.
        calibrated: whether confidence was fitted, for the tables' column.
        shown: an answer's moments for the formats other than tables, which take the found ones.
    """
    suffix = path.suffix.lower() or ".csv"
    check([path.with_suffix(suffix)], pad)
    if suffix not in TABLES:
        answers = [each._replace(moments=[m for m in shown(each) if m.found]) for each in answers]
    ends = sorted((moment.end, moment.video) for answer in answers for moment in answer.moments)
    last_ends = {video: end for end, video in ends}
    files = {video: _file(videos.get(video)).reaching(end) for video, end in last_ends.items()}
    by_answer = [
        [Hit.of(answer.sentence, moment, files[moment.video], pad) for moment in answer.moments]
        for answer in answers
    ]
    hits = [hit for own in by_answer for hit in own]
    contents: Contents
    stem, parts = glob.escape(path.stem), None  # A pattern for the files that stand in for `path`.
    if suffix in TABLES:
        moments = ([hit.moment for hit in own] for own in by_answer)
        answers = [each._replace(moments=own) for each, own in zip(answers, moments, strict=True)]
        contents = {path: _table(suffix, answers, files, calibrated)}
    elif suffix in TRACKS:
        is_several = len({*videos, *files}) > 1
        contents = _tracks(suffix, hits, path, is_several=is_several)
        parts = f"{stem}/**/*" if is_several else None
    else:
        contents = _timelines(suffix, _cuts(hits, path), path)
        parts = f"{stem}.[0-9]*fps*" if suffix == ".edl" else None
    _save(contents, outputs)
    for pattern in filter(None, (stem, parts)):  # So that two sets never mix.
        outputs.remove_others(path.parent, pattern + path.suffix, contents)
    _log.info("Wrote %d moment%s to %s.", len(hits), "s" * (len(hits) != 1), _some(contents))
    return list(contents)


def check(paths: Sequence[Path], pad: float, others: Iterable[Path | None] = ()) -> None:
    """For commands, before their work. `others` are the command's other outputs."""
    if not 0 <= pad < math.inf:
        raise InputError(f"--pad must be 0 or more seconds, not {pad:g}.")
    taken = {other.resolve() for other in others if other}
    for path in paths:
        if path.suffix.lower() not in SUFFIXES:
            known = ", ".join(SUFFIXES)
            raise InputError(f"{path.name} names no format. End it in one of {known}.")
        if path.resolve() in taken:
            raise InputError(f"Two outputs are both named {path}.")
        taken.add(path.resolve())


def check_without_files(path: Path) -> None:
    if path.suffix.lower() in TIMELINES:
        raise InputError(
            f"{path.name} needs the video files, and a feature file holds none. Write a .csv, and "
            f"then run `tlrr convert FILE.csv --videos FOLDER --out {path.name}`."
        )


def _file(given: Path | VideoFile | None) -> VideoFile:
    return given if isinstance(given, VideoFile) else VideoFile.at(given)


def _table(
    suffix: str, answers: Sequence[Answer], files: Mapping[str, VideoFile], calibrated: bool | None
) -> str | bytes:
    if suffix == ".json":
        return answer_formats.as_json(answers, files, calibrated=calibrated) + "\n"
    form = spreadsheets.as_csv if suffix == ".csv" else spreadsheets.as_workbook
    return form(answer_formats.COLUMNS, answer_formats.rows(answers, files, calibrated=calibrated))


def _tracks(suffix: str, hits: Sequence[Hit], path: Path, *, is_several: bool) -> Contents:
    by_path = defaultdict(list)
    for hit in hits:
        # Named after its video, a file is found by players, and read by us as that video's.
        parts = [part for part in hit.moment.video.split("/") if part not in ("", ".", "..")]
        own = path.with_suffix("") / ("/".join(parts) + path.suffix)
        by_path[own if is_several else path].append(hit)
    contents = {}
    for own, of_video in (by_path or {path: []}).items():
        if len(clashing := {hit.moment.video for hit in of_video}) > 1:
            raise InputError(f"The videos {_some(sorted(clashing))} would share {own}.")
        file = of_video[0].file if of_video else VideoFile()
        if suffix == ".eaf":
            contents[own] = elan.as_eaf(of_video, file, own.absolute().parent)
        elif suffix == ".vtt":
            contents[own] = subtitles.as_vtt(of_video, file)
        else:
            contents[own] = subtitles.as_srt(of_video)
    return contents


def _cuts(hits: Sequence[Hit], path: Path) -> list[Cut]:
    if unknown := {hit.moment.video for hit in hits if Cut.of(hit) is None}:
        raise InputError(
            f"{path.name} needs each video's file and frame rate, which are not known for "
            f"{_some(sorted(unknown, key=names.natural_order))}. Connect their drive, or name "
            "their folder with `tlrr convert --videos`."
        )
    return list(filter(None, map(Cut.of, hits)))


def _timelines(suffix: str, cuts: Sequence[Cut], path: Path) -> Contents:
    if suffix != ".edl":
        form = timelines.as_otio if suffix == ".otio" else timelines.as_final_cut_xml
        return {path: form(cuts, path.stem)}
    if len(lists := edl.lists(cuts)) <= 1:
        return {path: edl.as_edl(cuts, path.stem)}
    return {
        path.with_stem(f"{path.stem}.{kind}"): edl.as_edl(own, f"{path.stem} {kind}")
        for kind, own in lists.items()
    }


def _save(contents: Contents, outputs: Outputs) -> None:
    outputs.check(*contents)
    with contextlib.ExitStack() as stack:  # Each file is in place only once all are complete.
        for own, content in contents.items():
            data = content.encode() if isinstance(content, str) else content
            stack.enter_context(outputs.writing(own)).write_bytes(data)


def _some(things: Iterable[object]) -> str:
    named = list(map(str, things))
    rest = len(named) - _MOST_NAMED
    return ", ".join(named[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
