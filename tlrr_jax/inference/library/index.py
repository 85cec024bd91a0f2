"""`Index`: the videos of some files and folders, encoded once and kept ready to be searched."""

import collections
import contextlib
import dataclasses
import functools
import glob
import logging
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import tqdm

from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Video
from tlrr_jax.inference.library.collection import Collection
from tlrr_jax.inference.library.listing import Listing
from tlrr_jax.inference.library.sketch_store import SketchStore
from tlrr_jax.inference.speech.store import TranscriptStore
from tlrr_jax.readers import names
from tlrr_jax.video import finding
from tlrr_jax.video.extraction import Extractor, UnreadableError, stamp
from tlrr_jax.video.progress import Progress

_log = logging.getLogger(__name__)

# Each video's rows are cached as soon as it is encoded, so a kill between saves loses little.
_SAVE_SECONDS = 120.0


@dataclasses.dataclass
class _Snapshot:
    """What could be searched at one instant. An `update` in another thread does not change it."""

    videos: Collection
    fingerprints: dict[str, str]
    listing: Listing

    def with_content(self, fingerprint: str, preferred: str) -> str | None:
        """The id of the video with this fingerprint. Among copies, it is the `preferred` one."""
        is_it = self.fingerprints.get(preferred) == fingerprint
        return preferred if is_it else self._by_content.get(fingerprint)

    @functools.cached_property
    def _by_content(self) -> dict[str, str]:
        return {fingerprint: id_ for id_, fingerprint in self.fingerprints.items()}

    @functools.cached_property
    def find_listed(self) -> names.Finder:
        return names.Finder(self.listing.listed)

    @functools.cached_property
    def find_former(self) -> names.Finder:
        return names.Finder(self.listing.former)


class Index:
    """Opening one encodes nothing. One thread may `update` it while others search its `videos`.

    Args:
        places: files and folders, or a listing of them that is narrowed as it should be.
    """

    def __init__(self, extractor: Extractor, places: Sequence[Path] | Listing) -> None:
        self._extractor, self._stopped = extractor, threading.Event()
        self._places = None if isinstance(places, Listing) else places
        self.listing = places if isinstance(places, Listing) else Listing(places)
        self._store = SketchStore(self.listing.key, extractor.recipe)
        self._speech = TranscriptStore(self.listing.key)
        self._changing = threading.RLock()
        self._snapshot: _Snapshot | None = None  # None once it is out of date.
        self.progress = Progress()

    @property
    def paths(self) -> dict[str, Path]:
        return self.listing.listed

    @property
    def skipped(self) -> dict[str, list[str]]:
        """The files that are left out, by the reason."""
        return self.listing.skipped

    @property
    def videos(self) -> Collection:
        """Those that can be searched now."""
        return self._now().videos

    @property
    def fingerprints(self) -> dict[str, str]:
        """Of the `videos`, by id."""
        return self._now().fingerprints

    def find(self, name: str, fingerprint: str, folder: Path) -> Video | None:
        """The video that a file in `folder` means by this name and, if it gives one, fingerprint.

        The video may have been renamed, be a copy of one that is searched, or lie elsewhere. A
        fingerprint outranks the name, since every camera card has a `C0001.MP4`.
        """
        now = self._now()
        listing = now.listing
        if id_ := now.with_content(fingerprint or listing.former_fingerprint(name), name):
            return now.videos.named(id_)
        try:
            id_ = now.find_listed(name)
        except InputError:  # Several files have the name.
            if fingerprint:
                return None
            raise
        if not fingerprint:
            if id_:  # It may be a copy that is skipped.
                known = listing.known_fingerprint(id_)
            else:
                known = listing.former.get(now.find_former(name) or "", "")
            if kept := now.with_content(known, id_ or name):
                return now.videos.named(kept)
        if id_ in listing.paths:  # It is not indexed yet, or it is not the file that was marked.
            return None
        return self._elsewhere(listing.listed[id_] if id_ else folder / name, fingerprint)

    def stop(self) -> None:
        """Ends an `update` in another thread, after the video that it is encoding."""
        self._stopped.set()

    def update(self) -> None:
        """Follows the files and encodes what is new. It names and skips what cannot be read."""
        self._stopped.clear()
        if self._places is not None:
            listing = Listing(self._places)
            listing.tidy()
            with self._changing:
                self.listing, self._snapshot = listing, None
        ready = self._ready()
        for id_, fingerprint in ready.items():
            self._extractor.warn_of(self.paths[id_], self._store.entries[fingerprint].flaws)
        new = {id_: path for id_, path in self.listing.paths.items() if id_ not in ready}
        try:
            self._add(new, len(ready))
            self._follow_subtitles()
        finally:
            self._save()
        if not self.listing.paths:
            summary = self.listing.summary("Searched", ())
            raise InputError(f"None of the videos can be read. {summary}")

    def _elsewhere(self, place: Path, fingerprint: str) -> Video | None:
        """`place` may lack the file's extension."""
        alike = place.parent.glob(f"{glob.escape(place.name)}*")
        for path in sorted(filter(finding.is_video, alike)):
            with contextlib.suppress(UnreadableError):
                if place.name in (path.stem, path.name) and fingerprint in ("", stamp(path)):
                    (rows, duration, _), space = self._extractor(path), self._extractor.encoder.name
                    return Video(str(path.absolute()), rows, duration, space, path)
        return None

    def _add(self, new: dict[str, Path], ready: int) -> None:
        saved, self.progress = time.monotonic(), Progress(new.values(), ready)
        with contextlib.closing(self._extractor.each(new.values(), self.progress)) as results:
            for (id_, path), result in zip(new.items(), results, strict=True):
                if not isinstance(result, InputError):
                    fingerprint = self.listing.fingerprint(id_)
                    beside = self.listing.subtitles.get(path, ())
                    self._speech.follow(fingerprint, path, result.duration, beside)
                    with self._changing:
                        self._store.add(fingerprint, *result)
                        self._snapshot = None
                elif not self.listing.is_several:
                    raise result
                else:
                    _log.error("%s", result)
                    with self._changing:
                        self.listing.skip_unreadable(id_)
                if self._stopped.is_set():
                    return
                if time.monotonic() - saved > _SAVE_SECONDS:
                    self._save()
                    saved = time.monotonic()

    def _follow_subtitles(self) -> None:
        listing, beside = self.listing, collections.defaultdict[str, list[Path]](list)
        for id_, path in listing.listed.items():  # A copy that is skipped may have the subtitles.
            beside[listing.known_fingerprint(id_)] += listing.subtitles.get(path, ())
        ready = self._ready().items()
        with tqdm.tqdm(ready, "subtitles", unit="video", disable=None, delay=2, leave=False) as bar:
            for id_, key in bar:
                if not (listing.is_unplugged or self._stopped.is_set()):
                    duration = self._store.entries[key].duration
                    self._speech.follow(key, self.paths[id_], duration, beside[key])
                self._speech.warn_of(key)

    def _save(self) -> None:
        with self._changing:
            searched = list(self._ready().values())
            others = set(map(self.listing.known_fingerprint, self.paths)).difference(searched)
            self._store.save(searched, others & self._store.entries.keys())
            self._speech.save([*searched, *sorted(others)])
            self.listing.save()
            self._snapshot = None

    def _ready(self) -> dict[str, str]:
        """The fingerprints of the videos that have a sketch, by id."""
        known = ((id_, self.listing.known_fingerprint(id_)) for id_ in self.listing.paths)
        return {
            id_: fingerprint for id_, fingerprint in known if fingerprint in self._store.entries
        }

    def _now(self) -> _Snapshot:
        with self._changing:
            if self._snapshot is None:
                ready = self._ready()
                self._snapshot = _Snapshot(self._collection(ready), ready, self.listing)
            return self._snapshot

    def _collection(self, ready: dict[str, str]) -> Collection:
        paths, extractor = self.paths, self._extractor
        ids, fingerprints = list(ready), list(ready.values())
        transcripts = self._speech.transcripts(ready)

        def load(position: int) -> Video:
            path = paths[ids[position]]
            rows, duration, _ = extractor.cached(fingerprints[position]) or extractor(path)
            said = transcripts.of.get(id_ := ids[position])
            return Video(id_, rows, duration, extractor.encoder.name, path, transcript=said)

        seconds = [self._store.entries[fingerprint].duration for fingerprint in fingerprints]
        return Collection(ids, seconds, load, self._store.sketched(fingerprints), transcripts)
