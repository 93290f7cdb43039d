"""Carries a callback's exception past the library, which knows only that the callback failed."""

import contextlib
from collections.abc import Iterator

from . import _native
from ._errors import Error


class CallbackErrors:
    def __init__(self) -> None:
        self._cause: BaseException | None = None

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as exception:
            self._cause = self._cause or exception
            raise

    def wait(self, request: _native.Request, milliseconds: int = 2**62) -> bool:
        """Waits for a request, and raises its error from the callback's exception, if any."""
        try:
            return request.wait(milliseconds)
        except Error as error:
            cause, self._cause = self._cause, None
            if cause is None:
                raise
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            raise error from cause
