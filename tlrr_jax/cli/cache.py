"""Show what the cache holds, or clean it.

The cache is ~/.cache/tlrr, or the folder that TLRR_CACHE names. All that --clean removes is made
again when it is needed. Do not clean while another command runs.
"""

import argparse
import re
import shutil
from pathlib import Path

from tlrr_jax import files

# Each kind's folder and the names of its entries. TLRR_CACHE may be a folder in which the user
# keeps `videos/` or `features/` too, so a folder's name alone proves nothing.
_KINDS = {
    "video features": ("videos", r"[0-9a-f]{24}\.npz"),
    "library indexes": ("indexes", r"[0-9a-f]{24}\.npz"),
    "feature files": ("features", r"(generated-)?[0-9a-f]{24}\.(h5|digest)"),
    "TFDS datasets": ("tfds", r"tlrr_(videos|queries)"),
    "sentence vectors": ("sentences", r"[0-9a-f]{24}\.sqlite(-journal)?"),
    "compiled programs": ("xla", r".+-[0-9a-f]{64}-(cache|atime)|xla_gpu_\w+"),
    "digests of files": ("digests", r"[0-9a-f]{24}\.json"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clean", action="store_true", help="remove all that is listed")


def run(args: argparse.Namespace) -> None:
    entries = {kind: _entries(*place) for kind, place in _KINDS.items()}
    sizes = {kind: sum(map(_size, paths)) for kind, paths in entries.items()}
    if args.clean:
        for paths in entries.values():
            for path in paths:
                _remove(path)
    for kind, size in sizes.items():
        print(f"{kind:<18}{_readable(size):>10}")
    total, root = _readable(sum(sizes.values())), files.cache_folder("")
    print(f"Freed {total} in {root}." if args.clean else f"{total} in {root}. --clean frees it.")


def _entries(name: str, pattern: str) -> list[Path]:
    return [
        path
        for path in files.cache_folder(name).glob("*")
        if re.fullmatch(pattern, path.name) or path.name.startswith(files.INCOMPLETE)
    ]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _size(path: Path) -> int:
    try:
        return sum(map(_size, path.iterdir())) if _is_folder(path) else path.lstat().st_size
    except FileNotFoundError:  # Another command has just finished with it.
        return 0


def _remove(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _readable(size: int) -> str:
    for unit, scale in ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
