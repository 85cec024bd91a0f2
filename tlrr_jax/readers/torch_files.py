"""What `torch.save` wrote, read without running its code."""

import collections
import pickle
import threading
import warnings
import zipfile
from pathlib import Path
from typing import IO, Any

import ml_dtypes
import numpy as np

from tlrr_jax.errors import InputError

_ONE_THREAD = threading.Lock()  # The warning filters belong to the whole process.
_OLDER_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "FloatStorage": np.float32,
    "DoubleStorage": np.float64,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ShortStorage": np.int16,
    "CharStorage": np.int8,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    """The tensors by name, in float32. A bare tensor is ""."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    try:
        stored = _read_zipped(path) if zipfile.is_zipfile(path) else _read_older(path)
    except InputError:
        raise
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is not a PyTorch file of tensors alone. Anything else could run code, so it "
            "is not loaded. Save `model.state_dict()` rather than the model."
        ) from None
    except Exception as error:  # A damaged file raises errors of many types.
        raise InputError(f"{path} is not a readable PyTorch file: {error!r}") from None
    for name, value in stored.items():
        if not isinstance(value, np.ndarray):
            raise InputError(f"{path}: {name!r} is a {type(value).__name__}, not a tensor.")
    return {str(name): value for name, value in stored.items()}


def _read_zipped(path: Path) -> dict[Any, Any]:
    try:
        import torch
    except ImportError:
        raise InputError(f"Reading {path} needs PyTorch: pip install torch") from None
    with _ONE_THREAD, warnings.catch_warnings(action="ignore"):
        stored = torch.load(path, map_location="cpu", weights_only=True)
    return {
        name: value.detach().float().numpy() if isinstance(value, torch.Tensor) else value
        for name, value in _named(stored).items()
    }


def _read_older(path: Path) -> dict[Any, Any]:
    """The format before PyTorch 1.6, in which 2D-TAN's weights were published.

    PyTorch itself now reads it only by running its code. It is five pickles (a magic number, a
    version, the machine, the object and its storages' keys), then each storage's length and values.
    """
    with path.open("rb") as file:
        dtypes: dict[str, Any] = {}
        if file.peek()[:1] != pickle.PROTO or _Unpickler(file, dtypes).load() != _OLDER_MAGIC:
            raise ValueError("it does not open as one")
        *_, stored, keys = [_Unpickler(file, dtypes).load() for _ in range(4)]
        size, storages = path.stat().st_size, {}
        for key in keys:
            length = int.from_bytes(file.read(8), "little") * np.dtype(dtypes[key]).itemsize
            storages[key] = np.frombuffer(file.read(min(length, size)), dtypes[key])
    return {
        name: value.of(storages) if isinstance(value, _View) else value
        for name, value in _named(stored).items()
    }


def _named(stored: Any) -> dict[Any, Any]:
    return stored if isinstance(stored, dict) else {"": stored}


class _View:
    """A tensor whose values come later in the file."""

    def __init__(self, key: str, offset: int, shape: tuple, strides: tuple, *_: Any) -> None:
        self._key, self._offset, self._shape, self._strides = key, offset, shape, strides

    def of(self, storages: dict[str, np.ndarray]) -> np.ndarray:
        values = storages[self._key].astype(np.float32)
        strides = [4 * stride for stride in self._strides]
        # NumPy refuses a view that reaches outside its buffer.
        view = np.ndarray(self._shape, np.float32, values, 4 * self._offset, strides)
        if view.size > values.size:
            raise ValueError("a tensor is larger than its storage")
        return view.copy()


class _Unpickler(pickle.Unpickler):
    """Builds tensors and dictionaries, and nothing else. It notes each storage's type."""

    def __init__(self, file: IO[bytes], dtypes: dict[str, Any]) -> None:
        super().__init__(file, encoding="utf-8")
        self._dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: _View(*arguments)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in _STORAGES:
                return name
        raise pickle.UnpicklingError(f"{module}.{name}")

    def persistent_load(self, storage: tuple) -> str:
        _, kind, key, *_ = storage
        self._dtypes[key] = _STORAGES[kind]
        return key
