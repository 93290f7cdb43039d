"""Sends the collectives of multi-process JAX programs on CPUs through Convoke.

jax.distributed.initialize(...)
convoke.jax.initialize()  # not needed with CONVOKE_REPLACE_GLOO=1
"""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import jax
import jax.extend.backend
import jaxlib.version

from .. import __version__
from .._communicator import Communicator
from .._errors import InvalidArgumentError
from .._frameworks import check_jax_version
from .._inspection import Counters
from .._replacing import stand_in_settings
from ._handlers import Handlers
from ._rewrite import rewrite

__all__ = ["counters", "initialize"]

_handlers: Handlers | None = None
_is_initialized = False  # by the program's own call


def initialize(*, settings: Mapping[str, object] | None = None) -> None:
    """Meets the other processes, each of which calls this after jax.distributed.initialize.

    It starts JAX's backends. `settings` override the CONVOKE_* variables, as in {"timeout": "30s"}.
    """
    global _is_initialized
    internals = _import_internals()
    if _is_initialized:
        raise InvalidArgumentError("convoke.jax.initialize() was called already")
    if not jax.distributed.is_initialized():
        raise InvalidArgumentError("call jax.distributed.initialize() before Convoke's")
    if _handlers is not None and settings:
        raise InvalidArgumentError(
            "the processes have met already, as CONVOKE_REPLACE_GLOO asks: give these settings "
            "before JAX's backends start"
        )
    _is_initialized = True
    try:
        if _handlers is None:
            handlers = Handlers()
            internals.keep_gloo_on_loopback()
            _connect(handlers, jax.extend.backend.get_backend("cpu"), settings)
    finally:
        _is_initialized = _handlers is not None


def counters() -> Counters:
    """What Convoke has done for this process's devices so far."""
    if _handlers is None:
        raise InvalidArgumentError("call convoke.jax.initialize() first")
    return _handlers.counters()


def _replace_gloo() -> None:
    """Has the processes meet when JAX starts its CPU backend, if that would use Gloo.

    JAX only logs a plug-in's errors and would go on with Gloo, but it raises those of a factory.
    """

    def make_client() -> object:
        internals = _import_internals()
        if _handlers is not None or not internals.would_use_gloo():
            return internals.make_usual_client()
        # This may compile, so it comes first. The other processes then wait in JAX's start-up, and
        # not in Convoke's.
        handlers = Handlers()
        client = internals.make_client_with_idle_gloo()
        _connect(handlers, client, stand_in_settings())
        return client

    if not _is_initialized:
        jax.extend.backend.register_backend_factory(
            "cpu", make_client, priority=0, fail_quietly=False
        )


def _connect(handlers: Handlers, client: Any, settings: Mapping[str, object] | None) -> None:
    """Makes each of the client's devices a rank, and sends later programs' collectives here."""
    global _handlers
    internals = _import_internals()
    devices = sorted(client.devices(), key=lambda device: device.id)
    local = client.local_devices()
    store = internals.CoordinationStore()

    def join(device: jax.Device) -> Communicator:
        rank = devices.index(device)
        return Communicator(rank=rank, size=len(devices), store=store, settings=settings)

    with ThreadPoolExecutor(len(local)) as threads, ExitStack() as stack:
        stack.callback(store.close)  # so that Ctrl-C need not wait for the other threads' deadline
        others = threads.map(join, local[1:])
        worlds = [stack.enter_context(world) for world in (join(local[0]), *others)]
        handlers.connect(devices, dict(zip(local, worlds, strict=True)))

    internals.transform_programs(rewrite, f"convoke-{__version__}")
    _handlers = handlers


def _import_internals() -> Any:
    """Only the supported versions can import that module."""
    check_jax_version("jax", jax.__version__)
    check_jax_version("jaxlib", jaxlib.version.__version__)
    from . import _internals

    return _internals
