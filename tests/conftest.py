import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TLRR_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's data, which the project may not redistribute."""
    folder = os.environ.get("TLRR_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set TLRR_TEST_DATA")
    return Path(folder).resolve()
