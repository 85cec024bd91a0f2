import logging
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from tlrr_jax import cli, compilation_cache, files

pytest_plugins = ["tests.video.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TLRR_CACHE", str(tmp_path_factory.mktemp("cache")))
        # Set here too for the programs that tests start, which then share what is compiled.
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(files.cache_folder("xla")))
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        compilation_cache.switch_on()
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's data, which the project may not redistribute."""
    folder = os.environ.get("TLRR_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set TLRR_TEST_DATA")
    return Path(folder).resolve()


@pytest.fixture
def tlrr(capsys):
    """Runs a command in this process, and gives its `code`, `out` and `err`."""

    def run(*arguments):
        capsys.readouterr()
        code = cli.main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    yield run
    logger = logging.getLogger("tlrr_jax")
    logger.handlers, logger.propagate = [], True


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    """A folder for property tests, which cannot take one per example."""
    return tmp_path_factory.mktemp("examples")
