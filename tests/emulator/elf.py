"""Reads what the emulator needs from a kernel's library, a 64-bit little-endian ELF file."""

import struct
import subprocess
from typing import NamedTuple

_SYMBOL_TABLE = 2
_THREAD_LOCAL = 6


class Symbol(NamedTuple):
    name: str
    offset: int
    """From the library's base or, if thread-local, from the start of its thread-local segment."""
    size: int
    is_thread_local: bool


class _Section(NamedTuple):
    kind: int
    address: int
    offset: int
    size: int
    link: int


def read_library(path):
    """Return the symbols that have a size, and the bytes that the loaded library spans."""
    data = path.read_bytes()
    table, stride, count = struct.unpack_from("<Q10xHH", data, 0x28)
    sections = [_Section(*struct.unpack_from("<4xI8xQQQI", data, table + i * stride)) for i in range(count)]
    entries = next(section for section in sections if section.kind == _SYMBOL_TABLE)
    names = sections[entries.link].offset
    symbols = []
    for start, info, offset, size in struct.iter_unpack("<IB3xQQ", data[entries.offset :][: entries.size]):
        if size:
            name = data[names + start : data.index(0, names + start)].decode()
            symbols.append(Symbol(name, offset, size, info & 15 == _THREAD_LOCAL))
    return symbols, max(section.address + section.size for section in sections if section.address)


def source_lines(path, offset):
    """Return "file:line" for the code at `offset` and for each call it was inlined into, innermost first."""
    command = ["addr2line", "--inlines", "--basenames", "--exe", path, hex(offset)]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    return [line.split()[0] for line in lines if not line.startswith(("emulated_", "name_expression", "?"))]
