"""Convoke as a backend of torch.distributed: `init_process_group("convoke")`.

Importing this is needed only where TORCH_DEVICE_BACKEND_AUTOLOAD=0 turns entry points off.
"""

from .._torch_entry import register
from ._backend import agree, ranks_at_fault
from ._build import SUPPORTED_VERSIONS, build

__all__ = ["SUPPORTED_VERSIONS", "agree", "build", "ranks_at_fault"]

register()
