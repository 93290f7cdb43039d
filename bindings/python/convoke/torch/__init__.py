"""Convoke as a backend of torch.distributed."""


def register_quietly() -> None:
    """The entry point that every `import torch` runs."""
