"""Arrays from NumPy, PyTorch and pickle files, read without running code, and checked."""

import contextlib
import io
import math
import pickle
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.readers.torch_files import read_state_dict
from tlrr_jax.records import Rows

_CROPS = (3, 5, 10)  # How many crops of a frame extractors take.
_NPY, _ZIP, _PICKLE = b"\x93NUMPY", b"PK\x03\x04", b"\x80"


@contextlib.contextmanager
def reading(where: object) -> Iterator[None]:
    """Turns the many errors that libraries raise for a damaged file into ours."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot read {where}: {error}") from None


def check_size(shape: Sequence[int], dtype: np.dtype, where: object) -> None:
    """Run before the values are read, so that an absurd header costs no memory."""
    if dtype.kind not in "fiub":
        raise InputError(f"{where}: holds {dtype} values, not plain numbers.")
    rows, width = (shape[0], math.prod(shape[1:])) if len(shape) > 1 else (1, math.prod(shape))
    if (
        rows > limits.FEATURE_ROWS
        or width > limits.FEATURE_WIDTH
        or rows * width > limits.FEATURE_VALUES
    ):
        raise InputError(
            f"{where}: the shape {tuple(shape)} is past the limits of {limits.FEATURE_ROWS:,} "
            f"rows, width {limits.FEATURE_WIDTH:,} and {limits.FEATURE_VALUES:,} values a video."
        )


def as_rows(array: np.ndarray, where: object) -> Rows:
    """Finite float32 `(rows, width)`, from that shape, `(rows, 1, 1, width)` or `(width,)`.

    `(rows, crops, width)` gives the mean over the crops.
    """
    check_size(array.shape, array.dtype, where)
    if array.ndim == 3 and array.shape[1] in _CROPS and array.shape[2] > max(_CROPS):
        with np.errstate(all="ignore"):
            array = array.mean(axis=1, dtype=np.float32)
    if array.size == 0 or array.ndim == 0 or sum(size > 1 for size in array.shape[1:]) > 1:
        raise InputError(f"{where}: expected features of shape (rows, width), not {array.shape}.")
    with np.errstate(over="ignore"):
        rows = array.reshape(len(array) if array.ndim > 1 else 1, -1).astype(np.float32, copy=False)
    if not np.isfinite(rows).all():
        row = np.isfinite(rows).all(axis=1).argmin()
        raise InputError(f"{where}: row {row} of the features holds NaN or infinity.")
    return rows


def load(path: Path) -> np.ndarray:
    """The one array in a NumPy, PyTorch, pickle or text file, whatever the file is called."""
    with reading(path), path.open("rb") as file:
        magic = file.read(len(_NPY))
        file.seek(0)
        if magic == _NPY:
            return _load_npy(file, path)
        if magic.startswith(_ZIP):
            return _load_archive(zipfile.ZipFile(file), path)
        if magic.startswith(_PICKLE):
            return _load_pickle(file.read(), path)
        if path.suffix != ".txt":
            raise InputError(f"{path} is not a NumPy or PyTorch file, or is damaged.")
        return np.array(file.read().split(), np.float32)


def _load_npy(file: IO[bytes], where: object) -> np.ndarray:
    npy = np.lib.format
    first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    check_size(shape, dtype, where)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _load_archive(archive: zipfile.ZipFile, path: Path) -> np.ndarray:
    members = archive.namelist()
    if any(member.endswith("data.pkl") for member in members):
        return _load_torch(path)
    if "features.npy" not in members and len(members) != 1:
        held = [member.removesuffix(".npy") for member in members[:5]]
        raise InputError(f"{path} must hold one array, or one named 'features', but holds {held}.")
    with archive.open("features.npy" if len(members) > 1 else members[0]) as file:
        return _load_npy(file, path)


def _load_torch(path: Path) -> np.ndarray:
    tensors = read_state_dict(path)
    if "features" not in tensors and len(tensors) != 1:
        raise InputError(f"{path} must hold one tensor, but holds {list(tensors)[:5]}.")
    return tensors["features" if len(tensors) > 1 else next(iter(tensors))]


class _Recorded:
    """Stands in for whatever a pickle names, and only notes what it is given."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Recorded]:
        return type(name, (_Recorded,), {})


def _load_pickle(data: bytes, path: Path) -> np.ndarray:
    loaded = _InertUnpickler(io.BytesIO(data)).load()
    if isinstance(loaded, int):  # PyTorch's older format opens with a number.
        return _load_torch(path)
    match type(loaded).__name__:
        case "_reconstruct":
            _, shape, dtype, fortran, values = loaded.state
        case "_frombuffer":
            values, dtype, shape, order = loaded.arguments[:4]
            fortran = order == "F"
        case _:
            raise _not_an_array(path)
    if isinstance(values, _Recorded):  # Protocol 2 writes bytes as text.
        values = values.arguments[0].encode("latin1")
    dtype = np.dtype(str(dtype.arguments[0])).newbyteorder(dtype.state[1])
    check_size(shape, dtype, path)
    return np.frombuffer(values, dtype).reshape(shape, order="F" if fortran else "C")


def _not_an_array(path: Path) -> InputError:
    return InputError(
        f"{path} holds something other than one plain array, and loading it could run code. "
        "If you trust it, load it yourself and write its rows with `numpy.save`."
    )
