import os
import signal
import sys

import gymnasium as gym
import pytest
import torch as th
from hypothesis import settings

from sb3_ringattractor.zoo import local_modules

os.environ["OMP_NUM_THREADS"] = "1"  # inherited by the subprocesses of tests
os.environ["MPLBACKEND"] = "Agg"
th.set_num_threads(1)
# A background shell ignores SIGINT, and the subprocesses that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    """An empty working directory, as `sb3-ring` sets it up. Its modules are unloaded after the test."""
    finders = [finder for finder in sys.meta_path if type(finder).__module__ != local_modules.__name__]
    monkeypatch.setattr(sys, "meta_path", finders)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    monkeypatch.setenv("SB3_RING_SNAPSHOT_KEY", "test key")
    monkeypatch.chdir(tmp_path)
    local_modules.add_module_directory(tmp_path)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
    gym.registry.pop("Local-v0", None)
