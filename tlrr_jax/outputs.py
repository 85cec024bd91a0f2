"""The one rule for files that users name as output.

A command replaces only a file that it wrote and that nobody has changed since. The cache remembers
what was written where, and a file that it does not remember counts as the user's.
"""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tlrr_jax import digests, files
from tlrr_jax.errors import InputError

if TYPE_CHECKING:
    from etils import epath


class Outputs:
    """Writes one command's files, each whole or not at all.

    Args:
        command: its name. One command does not replace what another wrote.
        force: replace the user's files too.
        inputs: the files and folders that the command reads, which even `force` leaves alone.
    """

    def __init__(
        self, command: str, *, force: bool = False, inputs: Iterable[str | Path | None] = ()
    ) -> None:
        self._command, self._force = command, force
        self._inputs = {Path(place).expanduser().resolve() for place in inputs if place}

    def check(self, *paths: "Path | epath.Path") -> None:
        """Stops unless all of these may be written. Commands ask before their work."""
        for path in paths:
            if not files.is_remote(path):
                files.check_writable(Path(path))
                if self._inputs & {Path(path).resolve(), Path(path).resolve().parent}:
                    raise InputError(f"{path} would lie among the inputs. Name another output.")
            if not path.exists():
                continue
            if not path.is_file():
                raise InputError(f"{path} is a folder or a device. Name a file.")
            if not (self._force or self.is_ours(path)):
                raise InputError(
                    f"This would replace {path}, which `tlrr {self._command}` did not write or "
                    "which has been changed since. Name another output, or add --force."
                )

    def write_text(self, path: "Path | epath.Path", text: str) -> None:
        self.check(path)  # Again, since the user may have saved the file during the work.
        self._receipt(path, digests.of_bytes(text.encode())).touch()
        files.write_text(_target(path), text)

    @contextlib.contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yields a scratch path, whose file becomes `path` if the block succeeds."""
        with files.atomic_path(path.resolve()) as scratch:
            yield scratch
            self.check(path)
            self._receipt(path, digests.of_file(scratch)).touch()

    def remove_others(
        self, folder: "Path | epath.Path", pattern: str, kept: "Collection[Path | epath.Path]"
    ) -> None:
        """Removes what an earlier call wrote and this one did not, so that two sets never mix."""
        for path in set(folder.glob(pattern)).difference(kept):
            if path.is_file() and self.is_ours(path):
                path.unlink()

    def is_ours(self, path: "Path | epath.Path") -> bool:
        """An empty file, such as `mktemp` makes, holds nothing to lose."""
        digest = digests.of_file(path)
        return digest == digests.of_bytes(b"") or self._receipt(path, digest).exists()

    def _receipt(self, path: "Path | epath.Path", digest: str) -> Path:
        """An empty file in the cache, which says that the command wrote this content here."""
        (folder := files.cache_folder("outputs")).mkdir(parents=True, exist_ok=True)
        return folder / digests.of_value([self._command, os.fspath(_target(path)), digest])


def _target(path: "Path | epath.Path") -> "Path | epath.Path":
    return path if files.is_remote(path) else Path(path).resolve()
