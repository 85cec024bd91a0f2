import os
import subprocess
import sys

import jax
import pytest

from tlrr_jax.cli import train


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_quietly_and_costs_no_file(tmp_path, unbuffered):
    rows = "".join(f"video{k},1,2,a door opens\n" for k in range(6))
    (tmp_path / "rows.csv").write_text(f"video,start,end,query\n{rows}")
    reader, writer = os.pipe()
    os.close(reader)
    for arguments in ["split", "rows.csv", "--folds=3", "--out=folds"], ["--help"]:
        result = subprocess.run(
            [sys.executable, "-m", "tlrr_jax", *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            stdout=writer,
            stderr=subprocess.PIPE,
        )
        assert (result.returncode, result.stderr) == (0, b"")
    os.close(writer)
    assert len(list((tmp_path / "folds").iterdir())) == 3


def test_a_device_out_of_memory_says_what_to_lower(tlrr, monkeypatch):
    monkeypatch.setattr(train, "run", lambda _: jax.numpy.ones(2**50).block_until_ready())
    result = tlrr("train")
    assert result.code == 1 and "out of memory" in result.err and "train.batch_size" in result.err


def test_other_errors_are_not_taken_for_a_lack_of_memory(tlrr, monkeypatch):
    monkeypatch.setattr(train, "run", lambda _: int("x"))
    with pytest.raises(ValueError, match="invalid literal"):
        tlrr("train")
