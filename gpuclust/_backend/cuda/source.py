"""Reads the CUDA sources, and what their kernels take."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).parents[2]
FOLDER = _PACKAGE / "_cuda_src" if (_PACKAGE / "_cuda_src").is_dir() else _PACKAGE.parent / "kernels"

_DECLARATION = re.compile(r"(?:const )?(?:__grid_constant__ )?([\w ]+?)(?:<(\w+)>)?(\*?) (\w+)")


class Declaration(NamedTuple):
    """A parameter of a kernel, or a field of a struct."""

    kind: str
    argument: str | None
    """The template argument of a struct."""
    is_pointer: bool
    name: str


@functools.cache
def load_source(file: str) -> str:
    """Return a file with our headers inlined, since CuPy's cache does not see included files."""
    return _inline(file, set())


def _inline(file: str, seen: set[str]) -> str:
    if file in seen:
        return ""
    seen.add(file)
    lines = [f'#line 1 "{file}"']
    for number, line in enumerate((FOLDER / file).read_text(encoding="utf-8").splitlines(), 1):
        if included := re.fullmatch(r'#include "(.+)"', line):
            lines += [_inline(included[1], seen), f'#line {number + 1} "{file}"']
        else:
            lines.append("" if line == "#pragma once" else line)
    return "\n".join(lines)


def _declare(text: str) -> Declaration:
    found = _DECLARATION.fullmatch(" ".join(text.split()))
    if found is None:
        raise ValueError(f"Cannot read the declaration {text!r}.")
    return Declaration(found[1], found[2], bool(found[3]), found[4])


def kernel_signature(source: str, name: str) -> tuple[list[str], list[Declaration]]:
    """Return the names of a kernel's template parameters, and its parameters."""
    found = re.search(rf"(?:template <([^>]*)>\s*)?__global__ void [^{{]*?\b{name}\(([^)]*)\)", source)
    if found is None:
        raise ValueError(f"There is no kernel {name!r}.")
    templates = [part.split()[-1] for part in found[1].split(",")] if found[1] else []
    return templates, [_declare(part) for part in found[2].split(",")]


def struct_fields(source: str, name: str) -> list[Declaration]:
    """Return the fields that open a struct."""
    found = re.search(rf"struct {name} \{{\n((?:  [^(\n]+;\n)+)", source)
    if found is None:
        raise ValueError(f"There is no struct {name!r}.")
    return [_declare(line.rstrip(";")) for line in found[1].splitlines()]
