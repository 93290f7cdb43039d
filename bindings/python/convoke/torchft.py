"""Convoke's process group for torchft.

manager = torchft.Manager(pg=convoke.torchft.ProcessGroupConvoke(), ...)
"""

from typing import Any

import torch
import torch.distributed as dist
from torchft.process_group import ProcessGroupWrapper

from . import torch as convoke_torch
from .torch._backend import unseen_failure

__all__ = ["ProcessGroupConvoke"]


class ProcessGroupConvoke(ProcessGroupWrapper):  # type: ignore[misc]
    """Replaces torchft's ProcessGroupGloo. It takes the same `timeout`."""

    def _create_pg(self, store: Any, rank: int, world_size: int) -> Any:
        backend = convoke_torch.ProcessGroupConvoke(store, rank, world_size, self._timeout)
        backend.options.global_ranks_in_group = self._global_ranks or []
        group = dist.ProcessGroup(store, rank, world_size)
        group._set_default_backend(group.BackendType.CUSTOM)
        for device in dist.Backend.backend_capability["convoke"]:
            group._register_backend(torch.device(device), group.BackendType.CUSTOM, backend)
        return group

    def errored(self) -> Exception | None:
        """The manager asks before it commits a step, since a GPU's futures bring no failures."""
        group = self._pg
        return None if group is None else unseen_failure(group)

    def getBackendName(self) -> str:
        return "torchft-convoke"
