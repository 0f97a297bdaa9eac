import os
import signal

# Tests run side by side, and more threads would only fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """A slow test's study must not push the user's own out of their state folder, nor fill their cache."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def ctrl_c():
    """A shell starts background jobs with SIGINT ignored, which pytest and its children would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
