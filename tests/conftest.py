import json
import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import stlguide

# The same cases on every run, and no verdict that depends on how busy the machine is.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # the tests themselves fill the cores
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # small cases take longer to compile than run

EXAMPLES = Path(stlguide.__file__).parent / "examples"
BEST = json.loads((Path(__file__).parents[1] / "benchmarks" / "best.json").read_text())


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's own compile cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def solved_example():
    """The default solution of a bundled example by name, found once for all tests."""
    return cache(lambda name: stlguide.solve(stlguide.load(EXAMPLES / f"{name}.toml")))
