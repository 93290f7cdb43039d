"""Serves the programs that ask PyTorch for Gloo.

However a program asks, PyTorch ends up calling ProcessGroupGloo, so that one class is replaced.
The backend then has Gloo's name, which frameworks check, and the flight recorder files calls under.
"""

import os
import sys
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from .._errors import InvalidArgumentError
from .._replacing import stand_in_settings
from .._torch_entry import WithAccelerator
from . import _backend

_c10d = torch._C._distributed_c10d


class ProcessGroupGloo(metaclass=_backend.BackendClass):
    """Takes the arguments of PyTorch's class of this name, and makes one of Convoke's backends."""

    backend_name = "gloo"

    @dataclass(frozen=True)
    class Device:
        hostname: str = ""
        interface: str = ""

    class _Options(_c10d.Backend.Options):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__("gloo")
            self._devices: list[ProcessGroupGloo.Device] = []
            self._threads = 2  # Gloo's default; Convoke has no use for it

    def __new__(
        cls,
        store: Any,
        rank: int,
        size: int,
        timeout: Any = _backend.DEFAULT_TIMEOUT,
        enable_reconfigure: bool = False,
        *,
        options: Any = None,
    ) -> Any:
        if isinstance(timeout, cls._Options):  # the other overload
            options = timeout
        if options is not None:
            timeout = options._timeout
            enable_reconfigure = getattr(options, "enable_reconfigure", False)
        elif not isinstance(timeout, timedelta):
            timeout = timedelta(seconds=timeout)
        devices = options._devices if options is not None else _devices_of_the_environment()
        caller = sys._getframe(2).f_globals.get("__name__")  # skips BackendClass.__call__
        return _backend.create(
            store,
            rank,
            size,
            timeout,
            name=cls.backend_name,
            settings=stand_in_settings() | _network_settings(devices, size) | _privacy_settings(),
            global_ranks=options.global_ranks_in_group if options is not None else (),
            is_from_init=caller == dist.distributed_c10d.__name__,
            meets_now=not enable_reconfigure,
        )

    @classmethod
    def create_device(
        cls, hostname: str = "", interface: str = "", lazy_init: bool | None = None
    ) -> Device:
        if not hostname and not interface:
            raise ValueError("create_device needs a hostname or an interface")
        return cls.Device(hostname, "" if hostname else interface)

    @classmethod
    def create_default_device(cls, lazy_init: bool | None = None) -> Device:
        return cls.Device()


def replace() -> None:
    for module in _c10d, dist.distributed_c10d, dist:
        module.ProcessGroupGloo = ProcessGroupGloo
    capability = dist.Backend.backend_capability
    if not isinstance(capability["gloo"], WithAccelerator):
        capability["gloo"] = WithAccelerator(capability["gloo"])


def _devices_of_the_environment() -> list[ProcessGroupGloo.Device]:
    names = os.environ.get("GLOO_SOCKET_IFNAME", "").split(",")
    return [ProcessGroupGloo.Device(interface=name.strip()) for name in names]


def _network_settings(devices: list[ProcessGroupGloo.Device], size: int) -> dict[str, str]:
    """What Gloo's devices ask for. A variable of Convoke's own wins."""
    interfaces = [device.interface for device in devices if device.interface]
    hosts = [device.hostname for device in devices if device.hostname]
    if hosts and set(hosts) <= _backend.LOOPBACK:
        return {"local_size": str(size)}
    wanted = {
        "interfaces": ",".join(f"={name}" for name in interfaces),
        "advertise": ",".join(hosts),
    }
    return {
        name: value
        for name, value in wanted.items()
        if value and not os.environ.get(f"CONVOKE_{name.upper()}")
    }


def _privacy_settings() -> dict[str, str]:
    """With TLS, Gloo hides all traffic and admits only holders of a certificate. Do no less."""
    if os.environ.get("GLOO_DEVICE_TRANSPORT") != "TCP_TLS":
        return {}
    if not (os.environ.get("CONVOKE_SECRET") or os.environ.get("CONVOKE_SECRET_FILE")):
        raise InvalidArgumentError(
            "GLOO_DEVICE_TRANSPORT=TCP_TLS admits ranks by certificates, which Convoke does not "
            "read: give all ranks the same CONVOKE_SECRET_FILE or CONVOKE_SECRET"
        )
    return {"encryption": "always", "authentication": "on"}
