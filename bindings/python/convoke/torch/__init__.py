"""Convoke as a backend of torch.distributed: `init_process_group("convoke")`.

Importing this is needed only where TORCH_DEVICE_BACKEND_AUTOLOAD=0 turns entry points off.
"""

from .._frameworks import TESTED_TORCH as SUPPORTED_VERSIONS
from .._replacing import replaces_gloo
from .._torch_entry import register
from . import _gloo
from ._backend import ProcessGroupConvoke, agree, ranks_at_fault
from ._shim import build

__all__ = ["SUPPORTED_VERSIONS", "ProcessGroupConvoke", "agree", "build", "ranks_at_fault"]

register()
if replaces_gloo():
    _gloo.replace()
