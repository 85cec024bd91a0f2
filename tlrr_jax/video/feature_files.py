"""Videos to a feature file: the user's own, or one in the cache that training reads."""

import contextlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from tlrr_jax import digests, files, locks
from tlrr_jax.errors import InputError
from tlrr_jax.readers.feature_file import FeatureWriter, Hdf5Stream, StoredVideo
from tlrr_jax.records import Rows
from tlrr_jax.video import row_cache
from tlrr_jax.video.disk_space import check_room, needing_room
from tlrr_jax.video.extraction import Extractor, UnreadableError, stamp

_log = logging.getLogger(__name__)

_FILE_OVERHEAD_BYTES, _VIDEO_OVERHEAD_BYTES = 16_384, 2_048
_SAME_ROW_COSINE = 0.999  # Devices round differently.


def extract_to_file(
    videos: Mapping[str, Path],
    out: Path,
    extractor: Extractor,
    *,
    shared: bool = False,
    force: bool = False,
) -> list[str]:
    """Adds the videos that `out` lacks or has an older version of. Returns the unreadable ids.

    Rows wait in the cache until all are there, so an interrupted call loses only the videos under
    way, and other jobs wait only briefly for an `out` that is `shared`.
    """
    writer = FeatureWriter(
        out,
        feature_space=extractor.encoder.name,
        encoder_revision=extractor.encoder.revision,
        fps=extractor.fps,
    )
    files.check_writable(out)
    missing, failed = _outdated(videos, writer, force=force), []
    for id_, result in zip(missing, extractor.each(missing.values()), strict=True):
        if isinstance(result, InputError):
            _log.error("%s", result)
            failed.append(id_)
    encoded = {id_: path for id_, path in missing.items() if id_ not in failed}
    # Jobs on other hosts may not share this cache, so their lock lies beside the file.
    with needing_room(out), locks.held(Path(f"{out}.lock") if shared else _lock(out)):
        if missing := _outdated(encoded, writer, force=force):
            # HDF5 crashes the process if the disk fills under it, so the room is tried first.
            size = _FILE_OVERHEAD_BYTES + (out.stat().st_size if out.exists() else 0)
            size += sum(extractor(p).rows.nbytes + _VIDEO_OVERHEAD_BYTES for p in missing.values())
            check_room(out.resolve().parent, size)
            writer.add(_entries(missing, writer, extractor, force=force))
    return failed


def cached_feature_file(
    videos: Mapping[str, Path], extractor: Extractor, *, skip_unreadable: bool
) -> Path:
    """A feature file of these videos in the cache, made unless it is there and intact."""
    key = (list(_stamps(videos.items())), extractor.encoder.name, extractor.encoder.revision)
    name = digests.of_value([row_cache.FORMAT, *key, extractor.fps])
    out = files.cache_folder("features") / f"{name}.h5"
    checksum = out.with_suffix(".digest")
    with locks.held(_lock(checksum)):
        recorded = checksum.read_bytes() if checksum.exists() else b""
        if out.exists() and recorded != digests.of_files([out]).encode():
            out.unlink()
        failed = [str(videos[id_]) for id_ in extract_to_file(videos, out, extractor)]
        if out.exists():
            checksum.write_text(digests.of_files([out]))
    if len(failed) == len(videos):
        raise InputError(f"None of the annotated videos can be read, {failed[0]} for one.")
    if failed and not skip_unreadable:
        raise InputError(
            f"Cannot read {', '.join(failed[:5])}. Replace what is damaged, or set "
            "`data.skip_missing` to True to leave it out."
        )
    return out


def _lock(path: Path) -> Path:
    return files.cache_folder("locks") / digests.of_value(str(path.resolve()))


def _stamps(videos: Iterable[tuple[str, Path]]) -> Iterator[tuple[str, str]]:
    for id_, path in videos:
        with contextlib.suppress(UnreadableError):  # Encoding will say why.
            yield id_, stamp(path)


def _described(path: Path) -> StoredVideo:
    """The stamp says what the content is and, after a slash, in which format it was read."""
    return StoredVideo(f"{stamp(path)}/{row_cache.FORMAT}", digests.of_value(str(path.resolve())))


def _is_same_content(first: StoredVideo, second: StoredVideo) -> bool:
    return first.stamp.partition("/")[0] == second.stamp.partition("/")[0]


def _outdated(videos: Mapping[str, Path], writer: FeatureWriter, *, force: bool) -> dict[str, Path]:
    """The videos whose rows the file lacks. It never gives one video's id to another's rows."""
    stored, missing = writer.videos(), {}
    for id_, path in videos.items():
        with contextlib.suppress(UnreadableError):  # Encoding will say why.
            if id_ in stored:
                held, file = stored[id_], _described(path)
                if held.stamp == file.stamp:
                    continue
                if not (force or held.origin == file.origin or _is_same_content(held, file)):
                    raise InputError(
                        f"{writer.path} holds {id_!r} from another file than {path}. To keep both, "
                        "extract the folder above them, so that their ids differ, or name another "
                        "--out. To replace the rows, add --force."
                    )
        missing[id_] = path
    return missing


def _entries(
    videos: Mapping[str, Path], writer: FeatureWriter, extractor: Extractor, *, force: bool
) -> Iterator[tuple[str, Rows, float, StoredVideo]]:
    """Rows of the same content in another format are stale or edited by hand, if they differ."""
    stored, differing = writer.videos(), []
    with contextlib.ExitStack() as stack:
        held = stack.enter_context(contextlib.closing(Hdf5Stream(writer.path))) if stored else None
        for id_, path in videos.items():
            (rows, duration, _), file = extractor(path), _described(path)
            if held and not force and id_ in stored and _is_same_content(stored[id_], file):
                fresh, rows = rows, held.rows(id_)
                if held.attribute(id_, "duration") != duration or not _are_alike(fresh, rows):
                    differing.append(id_)
            yield id_, rows, duration, file
    if differing:
        raise InputError(
            f"{writer.path} holds other rows for {len(differing)} of these videos than they give "
            f"now ({', '.join(differing[:5])}): an earlier version misread them, or they were "
            "edited. To replace the rows, add --force. Or name another --out."
        )


def _are_alike(first: Rows, second: Rows) -> bool:
    if first.shape != second.shape:
        return False
    distances = np.square(first.astype(np.float32) - second).sum(axis=1)
    return bool(distances.max() <= 2 * (1 - _SAME_ROW_COSINE))
