"""A PrivateUse1 accelerator, "toy", whose streams really run beside the host."""

import ctypes
import dataclasses
import os
import types
from pathlib import Path

import torch

from convoke._frameworks import torch_shim

_SHIM = dataclasses.replace(
    torch_shim(Path(torch.__file__).parent, str(torch.__version__)),
    framework="a-toy-device-on-PyTorch",
    sources=Path(__file__).parent,
)


def build():
    return _SHIM.provide()


def install(driver=None):
    """Registers the device, and gives the library with its toy_* controls.

    With the path of the simulated CUDA driver there are two devices, which Convoke can reach.
    """
    torch.utils.rename_privateuse1_backend("toy")
    module = types.ModuleType("torch.toy")
    module.device_count = lambda: 2 if driver else 1
    module.current_device = lambda: 0
    module.is_available = module.is_initialized = lambda: True
    module._is_in_bad_fork = lambda: False
    module.manual_seed_all = lambda _seed: None
    torch._register_device_module("toy", module)
    library = ctypes.CDLL(str(build()))
    if driver:
        library.toy_use_driver(os.fsencode(driver))
    return library
