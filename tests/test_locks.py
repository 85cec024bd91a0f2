import contextlib
import errno
import fcntl
import logging
import socket
import sqlite3
import threading

import numpy as np
import pytest

from tlrr_jax import locks
from tlrr_jax.encoders.sentence_cache import SentenceCache
from tlrr_jax.errors import BusyError


@pytest.fixture(params=[None, errno.ENOSYS, errno.ENOLCK], ids=["flock", "Lustre", "NFS"])
def disk(request, monkeypatch, tmp_path):
    """A folder on which `flock` works, or fails as on a network disk without locks."""

    def fail(*_):
        raise OSError(request.param, "no locks here")

    if request.param:
        monkeypatch.setattr(fcntl, "flock", fail)
    monkeypatch.setattr(locks, "_LEASE_SECONDS", 0.6)
    return tmp_path


@contextlib.contextmanager
def held_by_another(path):
    """Yields the event that makes the holder let go."""
    holding, let_go = threading.Event(), threading.Event()

    def hold():
        with locks.held(path):
            holding.set()
            let_go.wait()

    (holder := threading.Thread(target=hold, daemon=True)).start()
    assert holding.wait(60)
    yield let_go
    let_go.set()
    holder.join()


def test_a_living_holder_is_respected_and_waited_for(disk, caplog, monkeypatch):
    with held_by_another(disk / "lock") as let_go:
        with pytest.raises(BusyError, match="taken"), locks.held(disk / "lock", "taken"):
            pass
        monkeypatch.setattr(locks._log, "filters", [lambda _: let_go.set() or True])
        with caplog.at_level(logging.INFO, "tlrr_jax"), locks.held(disk / "lock"):
            assert let_go.is_set() and "Waiting for another process" in caplog.text


def test_a_job_that_was_killed_on_another_node_blocks_nobody(disk):
    with locks.lease(disk / "lock"):
        marker = (disk / "lock.lease").read_text()
    assert socket.gethostname() in marker
    (disk / "lock.lease").write_text(marker.replace(socket.gethostname(), "another-node"))
    with locks.held(disk / "lock", "taken"):
        (disk / "work").touch()
    assert (disk / "work").exists()


def test_sentence_vectors_need_none_of_sqlites_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("TLRR_CACHE", str(tmp_path / "odd ?#% name"))
    cache = SentenceCache("minilm", "1")
    cache.add(["a"], np.ones((1, 4)))
    [file] = tmp_path.glob("*/sentences/*")
    with contextlib.closing(sqlite3.connect(file)) as stale:
        stale.execute("BEGIN EXCLUSIVE")  # As a node leaves it whose lock is never released.
        assert cache.read({"a", "b"}).keys() == {"a"}
