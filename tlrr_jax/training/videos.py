"""Videos in the form that a model takes them, from its `prepare_video`."""

import os
import tempfile
import weakref
from collections.abc import Sequence

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import Int
from tqdm import tqdm

from tlrr_jax import files, threads
from tlrr_jax.inference.predictor import LoadVideos
from tlrr_jax.models import inputs
from tlrr_jax.models.contract import HostArrays, Model
from tlrr_jax.records import Query, VideoRows

_CPU_RESIDENT_GIB = 2.0
# Resident videos are held by the device and by its host, which may run a process for each GPU.
_DEVICE_SHARE, _HOST_SHARE = 1 / 4, 1 / 8


def resident_limit(gib: float | None) -> float:
    """`train.resident_gib` in bytes. Hosts must all stream or none, so they take their lowest."""
    if gib is None:
        gib = float(multihost_utils.process_allgather(np.float32(_affordable_gib())).min())
    return gib * 2**30


def _affordable_gib() -> float:
    device_bytes = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    if not device_bytes:  # A CPU reports none.
        return _CPU_RESIDENT_GIB
    host_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(_DEVICE_SHARE * device_bytes, _HOST_SHARE * host_bytes) / 2**30


def loader(model: Model, queries: Sequence[Query], rows: VideoRows) -> LoadVideos:
    """A function that prepares these queries' videos on every call, and keeps none."""
    durations = {query.video: query.seconds for query in queries}
    return lambda videos: inputs.stack(
        [inputs.prepare_video(model, rows(video), durations[video]) for video in videos]
    )


class PreparedVideos:
    """A `LoadVideos` that prepares each video once, because training reads it many times.

    Up to `resident_bytes`, the videos stay in memory as `resident`. A larger set goes to a scratch
    file, and `resident` is None.
    """

    def __init__(
        self, model: Model, queries: Sequence[Query], rows: VideoRows, resident_bytes: float
    ) -> None:
        durations = {query.video: query.seconds for query in queries}
        videos = list(durations)
        self._positions = {video: position for position, video in enumerate(videos)}
        self._example = loader(model, queries, rows)(videos[:1])
        self._bytes_per_video = sum(array.nbytes for array in self._example.values())
        self.resident: HostArrays | None = None
        if self._bytes_per_video * len(videos) <= resident_bytes:
            self.resident = self._empty(len(videos))
        else:
            # The system's temporary folder will not do, as it may be held in memory.
            (folder := files.cache_folder("scratch")).mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)

        progress = tqdm(videos, "Preparing videos", leave=False, disable=None, delay=1)
        for video, read in zip(progress, threads.map_in_order(rows, videos), strict=True):
            prepared = inputs.stack([inputs.prepare_video(model, read, durations[video])])
            for name, array in prepared.items():
                if self.resident is None:
                    array.tofile(self._file)
                else:
                    self.resident[name][self._positions[video]] = array[0]

    def positions(self, videos: Sequence[str]) -> Int[np.ndarray, " videos"]:
        """Each video's row in `resident`, or its record in the scratch file."""
        return np.array([self._positions[video] for video in videos], np.int32)

    def __call__(self, videos: Sequence[str]) -> HostArrays:
        positions = self.positions(videos)
        if self.resident is not None:
            return {name: array[positions] for name, array in self.resident.items()}
        batch = self._empty(len(videos))
        for row, position in enumerate(positions.tolist()):
            buffers = [array[row : row + 1].view(np.uint8).data for array in batch.values()]
            # `preadv` moves no file position, so several threads can read at once.
            os.preadv(self._file.fileno(), buffers, position * self._bytes_per_video)
        return batch

    def _empty(self, count: int) -> HostArrays:
        return {
            name: np.empty((count, *array.shape[1:]), array.dtype)
            for name, array in self._example.items()
        }
