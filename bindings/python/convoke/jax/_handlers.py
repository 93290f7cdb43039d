"""Builds and loads handlers.cpp."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path

import jax
import jaxlib.version

from .. import _interrupts
from .._communicator import Communicator
from .._errors import SystemFailureError
from .._frameworks import jaxlib_shim
from .._inspection import Counters
from ._rewrite import HANDLERS


class Handlers:
    def __init__(self) -> None:
        root = Path(jaxlib.version.__file__).parent
        self._library = jaxlib_shim(root, jaxlib.version.__version__).load()
        self._library.attach_world.restype = ctypes.c_char_p
        self._library.read_counter.restype = ctypes.c_uint64

    def connect(
        self, ranks: Sequence[jax.Device], worlds: Mapping[jax.Device, Communicator]
    ) -> None:
        """Takes every rank's device and this process's communicators, and registers with XLA."""
        for device in ranks:
            self._library.add_device(device.id, device.process_index)
        for device, world in worlds.items():
            if failure := self._library.attach_world(device.id, ctypes.c_void_p(world.handle)):
                raise SystemFailureError(failure.decode())
        for name in HANDLERS.values():
            jax.ffi.register_ffi_target(
                name, jax.ffi.pycapsule(self._library[name]), platform="cpu"
            )
        _interrupts.listen(self._library.interrupt)

    def counters(self) -> Counters:
        numbers = range(1, len(fields(Counters)) + 1)
        return Counters(*map(self._library.read_counter, numbers))
