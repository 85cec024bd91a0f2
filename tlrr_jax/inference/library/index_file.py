"""How the index lies in the cache: files of arrays with a record, each replaced whole."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tlrr_jax import digests, files
from tlrr_jax.video.disk_space import needing_room

# Raise it when the files, or the sketch of the same rows, change. They are then built again.
FORMAT = 1


def path_for(*key: object) -> Path:
    return files.cache_folder("indexes") / f"{digests.of_value(key)}.npz"


def read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Both are empty if the file is missing, of another format, or fails its zip checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            arrays = {}
            for name in archive.namelist():
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
                    member.read()  # The checksum is compared at the member's end.
        record = json.loads(arrays.pop("record").tobytes())
        if record.pop("format_version") == FORMAT and record.pop("arrays") == sorted(arrays):
            return record, arrays
    except Exception:  # Damage raises errors of many kinds, and building again mends them all.
        return {}, {}
    return {}, {}


def write(path: Path, record: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    text = json.dumps({"format_version": FORMAT, "arrays": sorted(arrays), **record})
    with needing_room(path.parent), files.atomic_path(path) as scratch:
        np.savez(scratch, allow_pickle=False, record=np.frombuffer(text.encode(), "u1"), **arrays)
