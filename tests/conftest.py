import os
from pathlib import Path

import pytest
from hypothesis import settings

from repbench.sources.synthetic import add_synthetic
from repbench.sources.writer import writing_meds
from support import prepare

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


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
