"""Timing, inputs and tables, shared by the benchmarks."""

import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

import napari_stainseg as ss
from napari_stainseg.normalization.registry import make_normalizers

CLASSICAL = list(make_normalizers())
missed: list[str] = []


def best_seconds(calls: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Time calls in turns, so that drift hits all alike, and return each one's best."""
    best = dict.fromkeys(calls, np.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            started, repeats = time.perf_counter(), 0
            # Other libraries' idle threads spin for a while, so short calls get several tries.
            while not repeats or time.perf_counter() - started < 0.15:
                before = time.perf_counter()
                call()
                best[name], repeats = min(best[name], time.perf_counter() - before), repeats + 1
    return best


def real_image(data: Path, side: int, number: int = 0) -> np.ndarray:
    """Return a MoNuSeg test image, mirrored out to a size. No setting was chosen on these."""
    path = sorted((data / "nuclei/monuseg-test/images").glob("*.png"))[number]
    image = ss.open_slide(path).read()[:side, :side]
    return np.pad(image, ((0, side - len(image)),) * 2 + ((0, 0),), mode="symmetric")


def grey_levels_apart(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.abs(first.astype(np.float32) - second).mean())


def verdict(name: str, target: str, met: bool) -> str:
    """Return a table's cell for a target, and remember a miss for the summary."""
    if not met:
        missed.append(f"{name}: {target}")
    return f"{target}: {'met' if met else '**missed**'}"


def print_table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print Markdown, a row at a time."""
    header = list(header)
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
