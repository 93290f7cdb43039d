"""CONVOKE_REPLACE_GLOO, which must be read before the library is loaded."""

import os

_OFF = "", "0", "false", "f", "off", "no", "n", "disable", "disabled"


def replaces_gloo() -> bool:
    """An invalid value counts as yes, so that the library is loaded and reports it."""
    return _value().strip().strip("'\"").strip().lower() not in _OFF


def stand_in_settings() -> dict[str, str]:
    """Given to a communicator, these make the library log that it serves in Gloo's place."""
    return {"replace_gloo": _value()}


def _value() -> str:
    return os.environ.get("CONVOKE_REPLACE_GLOO", "")
