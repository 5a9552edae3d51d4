"""The processes that train one model together. Alone, a process is rank 0 of 1."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch.distributed
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel


@dataclass(frozen=True)
class Ranks:
    own: int = 0
    count: int = 1

    def share_of(self, sequences: list[Any]) -> list[Any]:
        return sequences[self.own :: self.count]

    def total(self, tensor: Tensor) -> Tensor:
        if self.count > 1:
            torch.distributed.all_reduce(tensor)
        return tensor

    def wait_for_all(self) -> None:
        if self.count > 1:
            torch.distributed.barrier()

    def replicate(self, model: nn.Module) -> nn.Module:
        return DistributedDataParallel(model, gradient_as_bucket_view=True) if self.count > 1 else model


ALONE = Ranks()


def gradients_kept_local(model: nn.Module) -> AbstractContextManager[None]:
    """Ranks exchange gradients once a step, since they may cut their shares into different numbers of batches."""
    return model.no_sync() if isinstance(model, DistributedDataParallel) else nullcontext()
