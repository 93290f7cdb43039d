"""Convoke: collective communication for heterogeneous clusters.

    with convoke.Communicator() as world:
        world.allreduce(gradients)

`convoke.torch` and `convoke.jax` put it under those frameworks.
"""

import importlib
from typing import TYPE_CHECKING

from ._errors import (
    AbortedError,
    BuildError,
    Error,
    ExcludedError,
    InvalidArgumentError,
    MismatchError,
    PeerLostError,
    SystemFailureError,
    TimeoutError,
    UnsupportedError,
)
from ._files import include_dir, library_path

__version__ = "2.0.0"

__all__ = [
    "AbortedError",
    "BuildError",
    "Communicator",
    "Counters",
    "Envelope",
    "Error",
    "ExcludedError",
    "InvalidArgumentError",
    "JobStatus",
    "KeyValueStore",
    "MismatchError",
    "Operator",
    "Options",
    "PeerInfo",
    "PeerLostError",
    "RailStatus",
    "RankStatus",
    "Request",
    "SystemFailureError",
    "TimeoutError",
    "UnsupportedError",
    "include_dir",
    "library_path",
    "registered",
    "zeros",
]

if TYPE_CHECKING:
    from ._communicator import Communicator
    from ._inspection import Counters, PeerInfo
    from ._memory import registered, zeros
    from ._operators import Operator
    from ._options import Options
    from ._requests import Envelope, Request
    from ._status import JobStatus, RailStatus, RankStatus
    from ._stores import KeyValueStore
else:
    # Every `import torch` imports this package, so the library is loaded only on first use.
    _HOMES = {
        "Communicator": "_communicator",
        "Counters": "_inspection",
        "Envelope": "_requests",
        "JobStatus": "_status",
        "KeyValueStore": "_stores",
        "Operator": "_operators",
        "Options": "_options",
        "PeerInfo": "_inspection",
        "RailStatus": "_status",
        "RankStatus": "_status",
        "Request": "_requests",
        "registered": "_memory",
        "zeros": "_memory",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'convoke' has no attribute '{name}'")
        globals()[name] = getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
