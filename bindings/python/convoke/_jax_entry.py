"""What JAX runs, through an entry point, just before it starts its backends."""

from ._replacing import replaces_gloo


def initialize() -> None:
    if replaces_gloo():
        from .jax import _replace_gloo

        _replace_gloo()
