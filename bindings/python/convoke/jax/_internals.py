"""All that Convoke takes from JAX's private or newer modules."""

from collections.abc import Callable
from urllib.parse import quote

import jax
from jax._src import cache_key, distributed, xla_bridge
from jax.extend.backend import register_backend_factory
from jax.extend.xla import register_hlo_module_transformation
from jaxlib._jax import make_gloo_tcp_collectives


class CoordinationStore:
    """The store of JAX's coordinator."""

    def __init__(self) -> None:
        self._client = distributed.global_state.client
        self._closed = False

    def close(self) -> None:
        """Fails the rendezvous of any rank that is still waiting for a key."""
        self._closed = True

    def set(self, key: str, value: bytes) -> None:
        self._client.key_value_set_bytes(_path(key), value, allow_overwrite=True)

    def get(self, key: str, _patience: float) -> bytes | None:
        if self._closed:
            raise ValueError("the store is closed")
        try:
            return bytes(self._client.key_value_try_get_bytes(_path(key)))
        except jax.errors.JaxRuntimeError as error:
            if str(error).startswith("NOT_FOUND"):
                return None
            raise

    def remove(self, key: str) -> None:
        self._client.key_value_delete(_path(key))


def _path(key: str) -> str:
    """JAX takes slashes as folders, and deleting a key deletes all below it."""
    return "convoke/" + quote(key, safe="")


def would_use_gloo() -> bool:
    is_chosen: bool = jax.config.jax_cpu_collectives_implementation == "gloo"
    return is_chosen and distributed.global_state.client is not None


def make_usual_client() -> object:
    return xla_bridge.make_cpu_client()


def make_client_with_idle_gloo() -> object:
    """XLA compiles across processes only if it holds a Gloo, which then carries nothing.

    Left to itself, that Gloo fails on a host whose own name does not resolve.
    """
    gloo = make_gloo_tcp_collectives(distributed.global_state.client, hostname="127.0.0.1")
    return xla_bridge.make_cpu_client(gloo)


def keep_gloo_on_loopback() -> None:
    if not xla_bridge.backends_are_initialized():
        register_backend_factory("cpu", make_client_with_idle_gloo, priority=0, fail_quietly=False)


def transform_programs(transform: Callable[[bytes], bytes | None], name: str) -> None:
    """Passes every CPU program through `transform`, and keeps caches from bypassing it."""
    register_hlo_module_transformation(transform, name=name, platforms="cpu")
    earlier_hook = cache_key.custom_hook
    cache_key.custom_hook = lambda: earlier_hook() + name
    jax.clear_caches()
