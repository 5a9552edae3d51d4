import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from helpers.hospitals import prepare
from helpers.workflow import snakemake, succeeded
from repbench.sources.synthetic.simulation import add_synthetic
from repbench.sources.writer import writing_meds

# As in the workflow's jobs at this size. More threads only spin while other tests have the cores.
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
HAS_BEGUN = pytest.StashKey[bool]()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to one worker, and those of the costliest start first."""
    items.sort(key=lambda item: "results" not in getattr(item, "fixturenames", ()))
    for item in items:
        group = "results" if "results" in getattr(item, "fixturenames", ()) else item.path.name
        item.add_marker(pytest.mark.xdist_group(group))
        if group == "results":
            item.add_marker(pytest.mark.workflow)


def pytest_runtest_setup(item):
    """The worker that begins with the run of all arms has the longest way to go, so the other gives way to it."""
    if hasattr(item.config, "workerinput") and not item.config.stash.get(HAS_BEGUN, False):
        item.config.stash[HAS_BEGUN] = True
        os.nice(0 if "results" in getattr(item, "fixturenames", ()) else 4)


@pytest.fixture(scope="session")
def results(tmp_path_factory):
    """A finished run of all 28 arms."""
    folder = tmp_path_factory.mktemp("tiny run")
    (folder / "console.txt").write_text(succeeded(snakemake(folder, "all", shards=2)))
    return folder / "results"


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("REPBENCH_TEST_DATA"):
        pytest.skip("REPBENCH_TEST_DATA is not set")
    return Path(os.environ["REPBENCH_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def simulated_meds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated") / "meds"
    with writing_meds(folder, "synthetic", shards=2, split_seed=0) as writer:
        add_synthetic(writer, patients=600, seed=0)
    return folder


@pytest.fixture(scope="session")
def simulated(simulated_meds):
    return prepare(simulated_meds)
