"""Where ranks meet."""

from typing import Protocol

from . import _native
from ._callbacks import CallbackErrors


class KeyValueStore(Protocol):
    """A store of your own, used from any thread. It may also have `remove(key)`."""

    def set(self, key: str, value: bytes, /) -> None:
        """Sets the key, replacing any earlier value."""

    def get(self, key: str, patience: float, /) -> bytes | None:
        """The value, or None if it is absent: at once, or after up to `patience` seconds."""


class _Adapter:
    def __init__(self, store: KeyValueStore, errors: CallbackErrors) -> None:
        self._store = store
        self._errors = errors

    def set(self, key: str, value: bytes) -> None:
        with self._errors.capturing():
            self._store.set(key, value)

    def get(self, key: str, wait_ms: int) -> bytes | None:
        with self._errors.capturing():
            value = self._store.get(key, wait_ms / 1000)
            return None if value is None else bytes(memoryview(value))

    def remove(self, key: str) -> None:
        if remove := getattr(self._store, "remove", None):
            with self._errors.capturing():
                remove(key)


def open_store(store: str | KeyValueStore | None, errors: CallbackErrors) -> _native.Store | None:
    if store is None:
        return None
    if isinstance(store, str):
        return _native.Store.named(store)
    if not (hasattr(store, "set") and hasattr(store, "get")):
        raise TypeError(f"store must be a URL or have set and get, unlike {type(store).__name__}")
    return _native.Store.custom(_Adapter(store, errors))
