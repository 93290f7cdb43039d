"""Edits protocol buffers without their schema.

XLA hands over a serialized HloModuleProto, and jaxlib has no class that can edit one. Fields that
are not asked for pass through untouched, whichever version of XLA wrote them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Union

VARINT, DELIMITED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}

Value = Union[int, str, bytes, "Message"]


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """Returns the number, and the position after it."""
    number = shift = 0
    while True:
        byte = data[position]
        position += 1
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return number, position


def varint(number: int) -> bytes:
    groups = bytearray()
    while number >= 0x80:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*groups, number])


class Message:
    """Fields by number. An absent field reads as zero or empty, and integers are unsigned."""

    def __init__(self, data: bytes = b"") -> None:
        self._fields: dict[int, list[tuple[int, bytes]]] = {}
        position = 0
        while position < len(data):
            key, start = read_varint(data, position)
            wire_type = key & 7
            if wire_type == VARINT:
                _, position = read_varint(data, start)
            elif wire_type == DELIMITED:
                size, start = read_varint(data, start)
                position = start + size
            else:
                position = start + FIXED_SIZES[wire_type]
            self._fields.setdefault(key >> 3, []).append((wire_type, data[start:position]))

    @classmethod
    def of(cls, fields: Mapping[int, Value | Iterable[Value]]) -> Message:
        message = cls()
        for field, values in fields.items():
            message.set(
                field, [values] if isinstance(values, int | str | bytes | Message) else values
            )
        return message

    def has(self, field: int) -> bool:
        return field in self._fields

    def integers(self, field: int) -> list[int]:
        # Packed or not, the payloads make one run of varints.
        data = b"".join(self._payloads(field))
        numbers = []
        position = 0
        while position < len(data):
            number, position = read_varint(data, position)
            numbers.append(number)
        return numbers

    def integer(self, field: int) -> int:
        return [0, *self.integers(field)][-1]

    def text(self, field: int) -> str:
        return [b"", *self._payloads(field)][-1].decode()

    def messages(self, field: int) -> list[Message]:
        return [Message(payload) for payload in self._payloads(field)]

    def message(self, field: int) -> Message:
        return Message(b"".join(self._payloads(field)))

    def set(self, field: int, values: Iterable[Value]) -> None:
        self._fields[field] = [
            (VARINT, varint(value))
            if isinstance(value, int)
            else (DELIMITED, value.encode() if isinstance(value, str) else bytes(value))
            for value in values
        ]

    def __bytes__(self) -> bytes:
        parts = []
        for field, entries in self._fields.items():
            for wire_type, payload in entries:
                size = varint(len(payload)) if wire_type == DELIMITED else b""
                parts += [varint(field << 3 | wire_type), size, payload]
        return b"".join(parts)

    def _payloads(self, field: int) -> list[bytes]:
        return [payload for _, payload in self._fields.get(field, [])]
