"""A library that remembers its files: to read none twice, and to be searched while unplugged."""

import collections
import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tlrr_jax import digests
from tlrr_jax.errors import InputError
from tlrr_jax.inference.library import index_file
from tlrr_jax.readers import names
from tlrr_jax.video import clip_mark, finding
from tlrr_jax.video.extraction import stamp
from tlrr_jax.video.library import Library

_log = logging.getLogger(__name__)


class _Known(NamedTuple):
    """What was read from a file. It holds for as long as the file's `state` stays the same."""

    state: list[int] | None
    is_own_clip: bool
    fingerprint: str = ""  # Empty until it is needed.


class Listing(Library):
    """The videos in some files and folders, or those last seen there if none is there now.

    Attributes:
        key: names the places, wherever the command was started.
        listed: every file by id, skipped or not.
        former: the fingerprints of files that have been renamed, by the ids that they had.
    """

    def __init__(self, places: Sequence[Path]) -> None:
        self.key = [os.path.abspath(place) for place in places]  # noqa: PTH100
        self._file = index_file.path_for("files", self.key)
        self._record = index_file.read(self._file)[0]
        self._before = {path: _Known(*known) for _, path, *known in self._record.get("files", ())}
        self._known: dict[Path, _Known] = {}
        self.is_unplugged = False
        super().__init__(places)
        self.is_several |= self.is_unplugged and self._record["is_several"]
        self.listed = dict(self.paths)
        self.former: dict[str, str] = self._record.get("former", {}) | {
            id_: fingerprint for id_, *_, fingerprint in self._record.get("files", ())
        }

    def tidy(self) -> None:
        """Leaves out what a search should not see: our own clips, and all but one of any copies."""
        self.skip_own_clips()
        by_size = collections.defaultdict(list)
        for id_, path in self.paths.items():
            by_size[(self._about(path).state or [0])[0]].append(id_)
        for ids in (ids for size, ids in by_size.items() if size and len(ids) > 1):
            originals: dict[str, str] = {}
            for id_ in sorted(ids, key=len):  # The one with the shortest id is kept.
                try:
                    original = originals.setdefault(self.fingerprint(id_), id_)
                except InputError:  # Encoding will say why.
                    continue
                if original != id_:
                    _log.info("%s is a copy of %s.", self.paths[id_], self.paths[original])
                    self.skip(id_, "identical to another")

    def known_fingerprint(self, id_: str) -> str:
        """Empty if the file would have to be read."""
        return self._about(self.listed[id_]).fingerprint

    def former_fingerprint(self, name: str) -> str:
        """That of the file that had exactly this name. Empty if a file has it now, or none did."""
        ids = name, names.video_name(name)
        if any(id_ in self.listed for id_ in ids):
            return ""
        return next((self.former[id_] for id_ in ids if id_ in self.former), "")

    def fingerprint(self, id_: str) -> str:
        """A digest of the file's content."""
        path = self.listed[id_]
        if not (known := self._about(path)).fingerprint:
            self._known[path] = known = known._replace(fingerprint=stamp(path))
        return known.fingerprint

    def save(self) -> None:
        if self.is_unplugged:
            return
        files = []
        for id_, path in self.listed.items():
            state, *read = self._about(path)
            # A file that is changed again within its clock's tick would keep its state. With
            # only its size on record, it is read again next time.
            is_settled = state and digests.is_settled(state[-1] / 1e9, self._listed_at)
            state = state if is_settled else state and state[:1]
            files.append([id_, os.path.abspath(path), state, *read])  # noqa: PTH100
        present = {fingerprint for *_, fingerprint in files}
        former = {
            id_: fingerprint
            for id_, fingerprint in self.former.items()
            # A file that has not been read yet may turn out to be the renamed one.
            if fingerprint and id_ not in self.listed and not present.isdisjoint(("", fingerprint))
        }
        record = {"files": files, "former": former, "is_several": self.is_several}
        if record != self._record:
            index_file.write(self._file, record, {})
            self._record = record

    def _search(self, places: Sequence[Path]) -> finding.Found:
        self._listed_at = time.time()
        try:
            return finding.search(places)
        except InputError as error:  # An unplugged drive leaves no folder, or an empty one.
            files = [file for file in self._record.get("files", ()) if file[-1]]
            if not files:
                raise
            reason = str(error).partition(" Looked for")[0]
            _log.warning("%s Using its index, as it was when last seen.", reason)
            self.is_unplugged = True
            return finding.Found({id_: Path(path) for id_, path, *_ in files})

    def _is_own_clip(self, path: Path) -> bool:
        return self._about(path).is_own_clip

    def _about(self, path: Path) -> _Known:
        if path not in self._known:
            before = self._before.get(os.path.abspath(path))  # noqa: PTH100
            try:
                stat = path.stat()
                # Not the inode, which some file systems make up anew each time they are mounted.
                state = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
            except OSError:
                state = None
            is_same = before and (before.state == state if state else self.is_unplugged)
            self._known[path] = (
                before if before and is_same else _Known(state, clip_mark.is_on(path))
            )
        return self._known[path]
