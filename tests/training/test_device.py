"""The choice of devices, with torch told how many GPUs to see."""

import pytest
import torch

from repbench.errors import RepbenchError
from repbench.training.device import claim_devices


@pytest.fixture
def machine(monkeypatch, tmp_path):
    monkeypatch.setattr("repbench.training.device.this_machine", lambda index: None)

    def with_gpus(visible):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: visible > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: visible)
        monkeypatch.setattr(torch.cuda, "set_device", lambda index: None)
        return lambda gpus, is_required: claim_devices(gpus, is_required, torch.get_num_threads(), tmp_path)

    return with_gpus


@pytest.mark.parametrize(
    ("visible", "gpus", "is_required", "expected"),
    [
        (0, 1, False, "cpu"),
        (0, 2, False, "cpu cpu"),
        (4, 0, False, "cpu"),
        (1, 1, False, "cuda:0"),
        (2, 2, True, "cuda:0 cuda:1"),
    ],
)
def test_a_job_gets_a_device_for_each_rank(machine, visible, gpus, is_required, expected):
    with machine(visible)(gpus, is_required) as chosen:
        assert " ".join(map(str, chosen)) == expected


@pytest.mark.parametrize(
    ("visible", "gpus", "is_required", "message"),
    [
        (0, 1, True, "given 1 GPU, but torch sees 0 .* allow_cpu=true"),
        (1, 2, False, "2 GPUs, but torch sees 1 .* lower gpus"),
    ],
)
def test_a_job_that_sees_fewer_gpus_than_it_was_given_fails(machine, visible, gpus, is_required, message):
    with pytest.raises(RepbenchError, match=message), machine(visible)(gpus, is_required):
        pass


def test_jobs_on_one_machine_keep_to_different_gpus_while_there_are_enough(machine):
    take = machine(3)
    with take(2, True) as first, take(1, True) as second, take(1, True) as third:
        assert [[device.index for device in job] for job in (first, second, third)] == [[0, 1], [2], [0]]
    with take(1, True) as later:
        assert later[0].index == 0
