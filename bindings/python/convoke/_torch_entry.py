"""What every `import torch` runs, through an entry point. It must be instant."""

import contextlib
import importlib
from collections import UserList
from typing import Any

from ._replacing import replaces_gloo


def register() -> None:
    # `import torch` must not fail. A version that refuses this could not use the backend anyway.
    with contextlib.suppress(Exception):
        import torch.distributed as dist

        if "convoke" not in dist.Backend.backend_list:
            dist.Backend.register_backend("convoke", _create, extended_api=True, devices=["cpu"])
            dist.Backend.backend_capability["convoke"] = WithAccelerator(["cpu"])
    if replaces_gloo():
        from ._frameworks import check_torch_version

        check_torch_version(importlib.import_module("torch").__version__)
        importlib.import_module("convoke.torch")  # importing it replaces Gloo


def accelerator() -> str | None:
    """The type of this machine's accelerator, if it has one. It is not started to find out."""
    import torch

    device = torch.accelerator.current_accelerator()
    module = getattr(torch, device.type, None) if device else None
    return str(device.type) if module and module.device_count() > 0 else None


class WithAccelerator(UserList[str]):
    """A backend's device types. A private accelerator may be registered long after this is made."""

    _devices: list[str]

    @property
    def data(self) -> list[str]:
        if (device := accelerator()) and device not in self._devices:
            self._devices.append(device)
        return self._devices

    @data.setter
    def data(self, devices: list[str]) -> None:
        self._devices = devices


def _create(group: Any, _options: object) -> Any:
    from .torch import _backend

    return _backend.create(
        group.store,
        group.group_rank,
        group.group_size,
        group.timeout,
        global_ranks=group.global_ranks_in_group,
        is_from_init=True,
        meets_now=not getattr(group, "enable_reconfigure", False),
    )
