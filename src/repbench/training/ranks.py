"""The processes that train one model together. Alone, a process is rank 0 of 1."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch.distributed
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from repbench.training.resume import Saver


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

    def agree(self, own_loss: Tensor, saver: Saver | None) -> list[float]:
        """The step's loss, whether to save and whether to stop. Clocks and signals differ, and all must act as one."""
        wishes = own_loss.new_tensor([saver.is_due and self.own == 0, saver.must_stop] if saver else [0, 0])
        return self.total(torch.cat([own_loss[None], wishes])).tolist()

    def wait_for_all(self) -> None:
        if self.count > 1:
            torch.distributed.barrier()

    def replicate(self, model: nn.Module) -> nn.Module:
        return DistributedDataParallel(model, gradient_as_bucket_view=True) if self.count > 1 else model


ALONE = Ranks()


def gradients_kept_local(model: nn.Module) -> AbstractContextManager[None]:
    """Ranks exchange gradients once a step, since they may cut their shares into different numbers of batches."""
    return model.no_sync() if isinstance(model, DistributedDataParallel) else nullcontext()
