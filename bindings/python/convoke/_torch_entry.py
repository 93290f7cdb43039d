"""What every `import torch` runs, through an entry point. It must be instant and never raise."""

import contextlib
from typing import Any


def register() -> None:
    # A version that takes no such registration has no use for it either.
    with contextlib.suppress(Exception):
        import torch.distributed as dist

        if "convoke" not in dist.Backend.backend_list:
            dist.Backend.register_backend(
                "convoke", _create, extended_api=True, devices=["cpu", "cuda"]
            )


def _create(group: Any, _options: object) -> Any:
    from .torch import _backend

    return _backend.create(group)
