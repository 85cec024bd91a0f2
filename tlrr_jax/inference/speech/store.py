"""Subtitles become transcripts once, which are kept for each video and for each library."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tlrr_jax import digests
from tlrr_jax.encoders.text import Embedder
from tlrr_jax.errors import InputError
from tlrr_jax.inference.library import index_file
from tlrr_jax.inference.speech.transcript import ENCODER, Transcript, Transcripts

if TYPE_CHECKING:
    from tlrr_jax.video.subtitles import Track

_log = logging.getLogger(__name__)

_FORMAT = 1  # Raise it when the same subtitles start to give another transcript.


class Entry(NamedTuple):
    transcript: Transcript | None
    flaws: Sequence[str]  # What to warn of at each use.
    state: str  # A digest of all that it was made from. Empty: make it again next time.


class Transcriber:
    """Loads the sentence encoder only when it meets subtitles that are not in the cache."""

    def __init__(self) -> None:
        self.embed = Embedder()  # Not a run's, which would record the encoder as one of its own.
        self._has_encoder, self._warned_of = True, set[str]()

    def __call__(self, video: Path, duration: float, beside: Sequence[Path]) -> Entry:
        from tlrr_jax.video import subtitles

        state = _state(video, beside)  # Before reading, so that an edit meanwhile is noticed.
        tracks, flaws = subtitles.read(video, duration, beside)
        if not tracks:
            return Entry(None, flaws, state if video.is_file() else "")  # Its drive may be gone.
        if transcript := self._with_meaning(tracks):
            return Entry(transcript, flaws, state + self.embed.revision(ENCODER))
        return Entry(Transcript.of_video(tracks, None), flaws, "")

    def is_current(self, entry: Entry, video: Path, beside: Sequence[Path]) -> bool:
        revision = self.embed.revision(ENCODER) if entry.state and entry.transcript else ""
        return entry.state == _state(video, beside) + revision

    def warn_of(self, entry: Entry) -> None:
        for flaw in entry.flaws:
            if flaw not in self._warned_of:
                self._warned_of.add(flaw)
                _log.warning("%s", flaw)

    def _with_meaning(self, tracks: Sequence["Track"]) -> Transcript | None:
        """None if the encoder cannot be had, which must not stop a search that needs none."""
        if not self._has_encoder:
            return None
        try:
            path = index_file.path_for("transcript", _FORMAT, self.embed.revision(ENCODER), tracks)
            if arrays := index_file.read(path)[1]:
                return Transcript(**arrays)
            transcript = Transcript.of_video(tracks, functools.partial(self.embed.encode, ENCODER))
        except InputError as error:
            _log.warning("New subtitles are searched by exact phrase alone. %s", error)
            self._has_encoder = False
            return None
        index_file.write(path, {}, transcript.arrays)
        return transcript


class TranscriptStore:
    """The transcripts of one library on disk, each under the fingerprint of its video."""

    def __init__(self, *key: object) -> None:
        self._path, self._transcribe = index_file.path_for("speech", _FORMAT, *key), Transcriber()
        record, arrays = index_file.read(self._path)
        self._adopt(record.get("videos", []), Transcript(**arrays) if arrays else None)

    def follow(
        self, fingerprint: str, video: Path, duration: float, beside: Sequence[Path]
    ) -> None:
        """Reads the video's subtitles, unless they are as they were."""
        known = self.entries.get(fingerprint)
        if not (known and self._transcribe.is_current(known, video, beside)):
            self.entries[fingerprint] = self._transcribe(video, duration, beside)

    def warn_of(self, fingerprint: str) -> None:
        if entry := self.entries.get(fingerprint):
            self._transcribe.warn_of(entry)

    def transcripts(self, fingerprints: Mapping[str, str]) -> Transcripts:
        """Of these videos by id. Nothing is copied if they are the ones that were saved."""
        entries = ((id_, self.entries.get(key)) for id_, key in fingerprints.items())
        parts = {id_: entry.transcript for id_, entry in entries if entry and entry.transcript}
        return Transcripts(parts, self._joined if [*parts.values()] == self._saved_parts else None)

    def save(self, fingerprints: Iterable[str]) -> None:
        """Keeps these videos, and drops the rest."""
        kept = {key: self.entries[key] for key in fingerprints if key in self.entries}
        if kept != self._saved:
            videos = [(key, bool(e.transcript), e.flaws, e.state) for key, e in kept.items()]
            parts = [entry.transcript for entry in kept.values() if entry.transcript]
            joined = Transcript.joined(parts) if parts else None
            index_file.write(self._path, {"videos": videos}, joined.arrays if joined else {})
            self._adopt(videos, joined)

    def _adopt(self, videos: Sequence[Sequence], joined: Transcript | None) -> None:
        """Entries become views of the joined arrays, so that memory holds each transcript once."""
        self._saved_parts = [joined.of(k) for k in range(len(joined.video_cues))] if joined else []
        parts = iter(self._saved_parts)
        self._saved = {
            key: Entry(next(parts) if has else None, *rest) for key, has, *rest in videos
        }
        self.entries, self._joined = dict(self._saved), joined


def _state(video: Path, beside: Sequence[Path]) -> str:
    def content(path: Path) -> str | None:
        with contextlib.suppress(OSError):  # Reading the subtitles will say why.
            return digests.of_files([path]) if path.is_file() else None
        return None

    places = list(map(os.path.abspath, [video, *beside]))  # Flaws name them.
    return digests.of_value([places, list(map(content, beside))])
