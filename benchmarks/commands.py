"""Whole commands, from the shell to the written file, on the CMU-1 slide (2220 x 2967 px)."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import print_table

COMMANDS = (
    "--help",
    "normalize SLIDE --out out.tif",
    "compare SLIDE --out out.png",
    "segment SLIDE --out out.geojson",
)


def run(data: Path) -> None:
    slide = (data / "slides/svs/CMU-1-Small-Region.svs").absolute()
    header = ["Command", "First run, which compiles, s", "Later runs, s"]
    print_table("Commands", header, (_timed(command, slide) for command in COMMANDS))


def _timed(command: str, slide: Path):
    words = [slide if word == "SLIDE" else word for word in command.split()]
    line = [Path(sys.executable).with_name("stainseg"), *words, "--overwrite"][
        : None if words[1:] else 2
    ]
    seconds = []
    with TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        for _ in range(3):
            started = time.perf_counter()
            subprocess.run(line, cwd=folder, env=environment, check=True, capture_output=True)
            seconds.append(time.perf_counter() - started)
    return f"`{command}`", f"{seconds[0]:.1f}", f"{min(seconds[1:]):.1f}"
