"""Reads this process's memory for the self-tests. A wrong address raises, and never crashes."""

import struct

from keyway import _native


class UnprovedError(Exception):
    """Something is not laid out as keyway needs."""


def prove(holds: object, what: str) -> None:
    """Raises unless `holds` is true. `what` names the thing that was looked for."""
    if not holds:
        raise UnprovedError(f"{what} is not where keyway looks for it")


def read(address: int, size: int) -> bytes:
    """The bytes at an address."""
    data = _native.peek(address % 2**64, size)
    prove(len(data) == size, "some data")
    return data


def word(address: int) -> int:
    """The signed 64-bit number at an address."""
    return int(struct.unpack("q", read(address, 8))[0])


def has_text(address: int, text: str) -> bool:
    """Whether there is a C++ string with this text. In both ABIs one begins with its address."""
    expected = text.encode() + b"\0"
    return _native.peek(word(address) % 2**64, len(expected)) == expected


def find(data: bytes, what: str, *words: int) -> int:
    """The first offset in `data` of these 64-bit numbers, one after the other."""
    wanted = struct.pack(f"{len(words)}q", *words)
    offsets = [at for at in range(0, len(data), 8) if data.startswith(wanted, at)]
    prove(offsets, what)
    return offsets[0]
