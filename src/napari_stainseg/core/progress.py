"""How slow functions report progress, and how callers cancel them."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")

Progress = Callable[[float], None]
"""Receives the finished fraction, 0 to 1. Raising from it cancels the work."""


def silent(fraction: float) -> None:
    """Ignore progress."""


def track(items: Sequence[Item], progress: Progress) -> Iterator[Item]:
    """Yield the items, reporting before each one and after the last."""
    for done, item in enumerate(items):
        progress(done / len(items))
        yield item
    progress(1.0)


def portion(progress: Progress, start: float, stop: float) -> Progress:
    """Report one step's 0 to 1 as `start` to `stop` of the whole job."""
    return lambda fraction: progress(start + fraction * (stop - start))
