"""Sends the collectives of multi-process JAX programs on CPUs through Convoke.

jax.distributed.initialize(...)
convoke.jax.initialize()
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import jax
import jaxlib.version

from .. import __version__
from .._communicator import Communicator
from .._errors import InvalidArgumentError, UnsupportedError
from .._inspection import Counters
from ._handlers import Handlers
from ._rewrite import rewrite

__all__ = ["counters", "initialize"]

_OLDEST, _TOO_NEW = (0, 10, 2), (0, 13)
_SUPPORTED = "0.10.2 to 0.12"

_handlers: Handlers | None = None


def initialize(*, settings: Mapping[str, object] | None = None) -> None:
    """Meets the other processes, each of which calls this after jax.distributed.initialize.

    It starts JAX's backends. `settings` override the CONVOKE_* variables, as in {"timeout": "30s"}.
    """
    global _handlers
    _check_version("jax", jax.__version__)
    _check_version("jaxlib", jaxlib.version.__version__)
    from . import _internals  # only the supported versions can import it

    if _handlers is not None:
        raise InvalidArgumentError("convoke.jax.initialize() was called already")
    if not jax.distributed.is_initialized():
        raise InvalidArgumentError("call jax.distributed.initialize() before Convoke's")
    _internals.keep_gloo_on_loopback()
    handlers = Handlers()

    # Each device is a rank.
    devices = sorted(jax.devices("cpu"), key=lambda device: device.id)
    local = jax.local_devices(backend="cpu")
    store = _internals.CoordinationStore()

    def join(device: jax.Device) -> Communicator:
        rank = devices.index(device)
        return Communicator(rank=rank, size=len(devices), store=store, settings=settings)

    with ThreadPoolExecutor(len(local)) as threads, ExitStack() as stack:
        stack.callback(store.close)  # so that Ctrl-C need not wait for the other threads' deadline
        others = threads.map(join, local[1:])
        worlds = [stack.enter_context(world) for world in (join(local[0]), *others)]
        handlers.connect(devices, dict(zip(local, worlds, strict=True)))

    _internals.transform_programs(rewrite, f"convoke-{__version__}")
    _handlers = handlers


def counters() -> Counters:
    """What Convoke has done for this process's devices so far."""
    if _handlers is None:
        raise InvalidArgumentError("call convoke.jax.initialize() first")
    return _handlers.counters()


def _check_version(package: str, version: str) -> None:
    release = tuple(int(number) for number in re.findall(r"\d+", version)[:3])
    if not _OLDEST <= release < _TOO_NEW:
        raise UnsupportedError(f"Convoke supports {package} {_SUPPORTED}, but this is {version}")
