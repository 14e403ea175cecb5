"""Progress bars."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

Progress: TypeAlias = Callable[[range, str], Iterable[int]]
"""Wraps the steps of a named stage."""


def silent(steps: range, stage: str) -> Iterable[int]:
    """Show nothing."""
    return steps


def bar(steps: range, stage: str) -> Iterable[int]:
    """Show a bar, in a terminal or a notebook."""
    from tqdm.auto import tqdm  # It imports IPython's widgets where it finds them.

    return tqdm(steps, desc=stage)
