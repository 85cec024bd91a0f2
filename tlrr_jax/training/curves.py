"""Training curves, as TensorBoard events and as `history.json` for reports.

The events are encoded here. Scalars need only a few lines, whereas the libraries that write them
import PyTorch or TensorFlow wherever one is installed, which adds seconds to every run.
"""

import contextlib
import os
import re
import socket
import struct
import time
from typing import Any

from etils import epath

from tlrr_jax import devices, files
from tlrr_jax.run import storage


class Curves:
    """Appends points to `history`, which checkpoints carry. Only the writing host saves files."""

    def __init__(
        self, folder: epath.Path, stage: str, history: list[dict[str, Any]], step: int
    ) -> None:
        self._folder, self._history = folder / storage.CURVES / stage, history
        # TensorBoard reads a folder's event files in the order of their names.
        self._name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{os.getpid()}"
        # A start event makes TensorBoard drop what an interrupted attempt logged from that step on.
        self._events = [_event(0, _FILE_VERSION), _event(step + 1, _SESSION_START)]

    def add(self, step: int, values: dict[str, float]) -> None:
        self._history.append({"step": step, **values})
        self._events += [_event(step, _scalar(name, value)) for name, value in values.items()]

    def flush(self) -> None:
        if devices.is_writer():
            self._write_events()
            files.write_json(self._folder / storage.HISTORY, self._history)

    def __enter__(self) -> "Curves":
        return self

    def __exit__(self, *_: object) -> None:
        # Points since the last checkpoint help to explain a failure, which this must not hide.
        if devices.is_writer():
            with contextlib.suppress(OSError):
                self._write_events()

    def _write_events(self) -> None:
        """Rewrites the file in place: buckets cannot append, and TensorBoard keeps it open."""
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / self._name).write_bytes(b"".join(self._events))


# An event file is a TFRecord file of `Event` protocol buffers. The field numbers below are those
# of TensorBoard's event.proto and summary.proto. A field starts with `number << 3 | wire type`.
_VARINT, _FLOAT64, _BYTES, _FLOAT32 = 0, 1, 2, 5


def _varint(number: int) -> bytes:
    """Seven bits a byte, lowest first. A set top bit says that more bytes follow."""
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _field(number: int, wire_type: int, payload: bytes) -> bytes:
    length = _varint(len(payload)) if wire_type == _BYTES else b""
    return _varint(number << 3 | wire_type) + length + payload


_FILE_VERSION = _field(3, _BYTES, b"brain.Event:2")
_SESSION_START = _field(7, _BYTES, _field(1, _VARINT, _varint(1)))


def _scalar(name: str, value: float) -> bytes:
    """The `summary` field of an event, holding one value."""
    tag = _field(1, _BYTES, re.sub(r"[^-/\w.]", "_", name).encode())
    simple_value = _field(2, _FLOAT32, struct.pack("<f", value))
    return _field(5, _BYTES, _field(1, _BYTES, tag + simple_value))


def _event(step: int, content: bytes) -> bytes:
    """One record of the file: its length and the event, each followed by its checksum."""
    wall_time = _field(1, _FLOAT64, struct.pack("<d", time.time()))
    event = wall_time + _field(2, _VARINT, _varint(step)) + content
    length = struct.pack("<Q", len(event))
    return length + _masked_crc32c(length) + event + _masked_crc32c(event)


def _masked_crc32c(data: bytes) -> bytes:
    """TFRecord's checksum: CRC-32C, rotated by 15 bits and offset by a constant."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
