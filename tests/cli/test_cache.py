import os
import subprocess
import sys

import numpy as np
import pytest

from tlrr_jax import digests
from tlrr_jax.data_prep import generated
from tlrr_jax.encoders.sentence_cache import SentenceCache
from tlrr_jax.inference.library import index_file
from tlrr_jax.outputs import Outputs
from tlrr_jax.video import row_cache

COMPILING = """
from tlrr_jax import cli
from tlrr_jax.cli import report

def run(args):
    import jax
    jax.jit(lambda x: x + 1)(1)

report.run = run
cli.main(["report", "run"])
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TLRR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def python(program):
    """In a process for which nobody has chosen a compilation cache."""
    environment = {key: value for key, value in os.environ.items() if "_CACHE_" not in key}
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def test_cleaning_removes_our_entries_and_nothing_else(tlrr, cache, tmp_path):
    assert "0 B in" in tlrr("cache").out
    Outputs("report").write_text(tmp_path / "report.md", "ours")
    for name in "notes.txt", "videos/a.mp4", "features/a.h5", "tfds/mnist/a", "data/a.csv":
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_text("the user's")
    kept = {path for path in cache.rglob("*") if path.is_file()}

    row_cache.store(row_cache.entry_for("a"), row_cache.Extracted(np.ones((256, 512)), 1.0))
    SentenceCache("minilm", "1").add(["a"], np.ones((1, 4)))
    digests.remembered("a", lambda: 1)
    index_file.write(index_file.path_for("a"), {}, {})
    generated.feature_file()
    python(COMPILING)
    (cache / "tfds/tlrr_videos/a").mkdir(parents=True)
    (cache / "tfds/tlrr_videos/a/rows").write_bytes(bytes(2048))
    *kinds, total = tlrr("cache").out.splitlines()
    assert kinds[0].split() == ["video", "features", "1.0", "MiB"]
    assert not any(kind.endswith(" 0 B") for kind in kinds)

    assert f"Freed {total.partition(' in ')[0]} in" in tlrr("cache", "--clean").out
    assert {path for path in cache.rglob("*") if path.is_file()} == kept
    Outputs("report").check(tmp_path / "report.md")


def test_a_truncated_program_is_compiled_again_without_a_word(cache):
    python(COMPILING)
    (entry,) = (cache / "xla").glob("*lambda*")
    for size in 0, entry.stat().st_size // 2:
        os.truncate(entry, size)
        assert "Warning" not in python(COMPILING).stderr
        assert entry.stat().st_size > size


def test_the_library_leaves_the_compilation_cache_off(cache, tmp_path):
    program = f"""
import jax, tlrr_jax
keys = {{"model.name": "prior"}}
tlrr_jax.Localizer.load(tlrr_jax.train("quickstart", parent={str(tmp_path)!r}, overrides=keys))
print(jax.config.jax_compilation_cache_dir)
"""
    assert python(program).stdout == "None\n" and not (cache / "xla").exists()


def test_the_generated_worlds_file_is_rebuilt(cache):
    whole = (path := generated.feature_file()).read_bytes()
    for content in b"", whole[:-100], whole[:-100] + bytes(100):
        path.write_bytes(content)
        assert generated.feature_file().read_bytes() == whole
